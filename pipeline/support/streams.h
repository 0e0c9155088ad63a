/* How the window shuffle deals an epoch's positions to its streams: runs of `group` consecutive
 * positions go to each stream in turn. The daemon orders samples by this, and clients tell from it
 * whether their batch size and world size let each host read only its own part of the dataset.
 *
 * That is so when a step of all ranks divides one round of the streams, and a host's rows of a step
 * are whole runs. Every step then gives the host runs of the same few streams. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { FL_MAX_STREAMS = 1 << 16, FL_MAX_GROUP = 1 << 20 };

/* Both are from 1 to their limit. */
typedef struct {
    int64_t count, group;
} fl_streams;

typedef struct {
    int64_t stream, offset; /* the offset counts that stream's positions */
} fl_stream_place;

/* Each undoes the other. */
fl_stream_place fl_streams_place(fl_streams streams, int64_t position);
int64_t fl_streams_position(fl_streams streams, fl_stream_place place);

/* How many of an epoch's positions belong to the streams before `stream`, which may be their count.
 */
int64_t fl_streams_before(fl_streams streams, int64_t length, int64_t stream);

/* What one rank, or a host's consecutive ranks, take of every step of `step` positions. */
typedef struct {
    int64_t step, first, rows;
} fl_step_share;

/* How many streams the share draws on during a long epoch. */
int64_t fl_streams_read(fl_streams streams, fl_step_share share);

/* Those streams as a multiple of the share's due. If all hosts are alike, it is how often they
 * together fetch the dataset in an epoch. */
double fl_streams_overlap(fl_streams streams, fl_step_share share);

/* Finds numbers near the given ones with which no stream is read by two shares of this size. It
 * fails if that would take more streams than the limit. */
bool fl_streams_fit(fl_streams *streams, fl_step_share share);
