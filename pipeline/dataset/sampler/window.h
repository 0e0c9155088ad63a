/* The window shuffle: an order that reads each part of a dataset once and within a short time, so
 * that a small cache is enough. Like the global shuffle it is a permutation, needs no table and is
 * the same in every release.
 *
 *     1. The samples are cut into blocks of consecutive ones, at other places in each epoch, and
 *        the blocks are shuffled. A sample's place in the result is its slot.
 *     2. Each stream takes as many consecutive slots as it has positions. support/streams.h says
 *        which positions those are.
 *     3. A stream is cut into windows, and each window is shuffled.
 *
 * `sampler.window` counts the samples of all streams, so one stream's window has at most
 * window / streams of them. It has at least half as many, unless it is the whole stream. Repeats
 * are made within a stream, so that the copies go to the rank that has the sample's block. */
#pragma once

#include "pipeline/dataset/sampler/sampler.h"
#include "pipeline/support/streams.h"

/* These keep ranks apart if a step has a power of two of rows up to 4096, and a host at least 32.
 * They are macros because the option table needs them as text. */
#define FL_DEFAULT_BLOCK 128
#define FL_DEFAULT_STREAMS 128
#define FL_DEFAULT_GROUP 32

/* Refuses options that cannot work together, with or without a window. `weights_option` is what
 * fl_weights_option gives. The functions below need a
 * sampler that has a window and has passed this check. */
fl_status fl_window_check(const fl_sampler *sampler, const char *weights_option, fl_error *err);

fl_streams fl_window_streams(const fl_sampler *sampler);

/* The samples in a block. A dataset that is smaller than the window has smaller blocks than
 * `sampler.block`, so that its windows still mix as many of them. */
int64_t fl_window_block_size(const fl_sampler *sampler);

/* The most samples in one stream's window. */
int64_t fl_window_size(const fl_sampler *sampler);

/* The sample at the position of `address`, and the position of a sample if none is repeated. */
int64_t fl_window_pick(const fl_sampler *sampler, fl_draw_key address);
uint64_t fl_window_find(const fl_sampler *sampler, fl_draw_key address, int64_t index);

/* Any sample of the position's window. */
int64_t fl_window_draw(const fl_sampler *sampler, fl_draw_key address, fl_rng *rng);
