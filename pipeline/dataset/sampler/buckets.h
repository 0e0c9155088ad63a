/* `sampler.buckets` and `sampler.aspect_groups`: orders in which each run of `group` positions
 * holds images of a like shape. Both sort the samples into buckets by their listed sizes.
 *
 *     1. Each bucket's samples are shuffled, and cut into runs.
 *     2. The full runs of all buckets are shuffled.
 *     3. The buckets' remainders follow, in the order that support/runs.h gives.
 *
 * With `buckets` a batch has its bucket's size, so each remainder is padded to a run of its own.
 * Aspect groups only save padding. Their remainders follow each other without a gap, so an epoch
 * keeps its length and any batch size will do.
 *
 * Repeats are made within a bucket. With weights, a bucket gets its share of the positions, and
 * each of those draws from it. */
#pragma once

#include "pipeline/dataset/sampler/sampler.h"

/* Sorts the samples, and sets the sampler's length and runs. If the sampler has `sums`, they hold
 * each sample's weight, and become the running sum over the partition's members. */
fl_status fl_buckets_init(fl_sampler *sampler, const fl_dataset *dataset, fl_error *err);

/* As fl_sampler_pick, fl_sampler_find and fl_sampler_count_samples. */
int64_t fl_buckets_pick(const fl_sampler *sampler, fl_draw_key address);
uint64_t fl_buckets_find(const fl_sampler *sampler, fl_draw_key address, int64_t index);
int64_t fl_buckets_count_samples(const fl_sampler *sampler, fl_slice slice);

/* The part of the partition that a position draws from. Past the epoch's end it is the fullest. */
int fl_buckets_part_at(const fl_sampler *sampler, fl_draw_key address);

/* Which of `sampler.buckets` an image belongs in: the nearest in width over height, as in kohya's
 * scripts. Of several with that ratio, it is the nearest in area. */
int fl_bucket_nearest(fl_sizes buckets, fl_size image);

/* The least width over height of an aspect group after the first. These are torchvision's edges,
 * evenly spaced in the logarithm from 1/2 to 2. */
double fl_aspect_group_edge(int group_count, int group);
