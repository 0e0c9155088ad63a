#include "pipeline/dataset/sampler/buckets.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "pipeline/dataset/sampler/permutation.h"
#include "pipeline/support/compare.h"
#include "stages/random/portable_math.h"

/* A weighted draw may give the bad sample again, so the last attempts draw from all buckets. */
enum { WEIGHTED_REPLACEMENTS_FROM_BUCKET = 5 };

/* Sorting samples into buckets */

static double ratio_of(fl_size size)
{
    return (double)size.width / size.height;
}

static double area_of(fl_size size)
{
    return (double)size.width * size.height;
}

int fl_bucket_nearest(fl_sizes buckets, fl_size image)
{
    double ratio = ratio_of(image);
    int low = 0, high = buckets.count - 1;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (ratio_of(buckets.at[middle]) >= ratio)
            high = middle;
        else
            low = middle + 1;
    }
    double above = ratio_of(buckets.at[low]), below = ratio_of(buckets.at[FL_MAX(low - 1, 0)]);
    double nearest = fabs(below - ratio) <= fabs(above - ratio) ? below : above;
    while (low > 0 && ratio_of(buckets.at[low - 1]) == nearest)
        low--;
    while (low + 1 < buckets.count && ratio_of(buckets.at[low + 1]) == nearest &&
           area_of(buckets.at[low]) + area_of(buckets.at[low + 1]) < 2 * area_of(image))
        low++;
    return low;
}

/* Common images lie exactly on the edges 1/2, 1 and 2, so those are exact. */
double fl_aspect_group_edge(int group_count, int group)
{
    assert(group >= 1 && group < group_count);
    if (2 * group == group_count)
        return 1;
    if (group == 1 || group == group_count - 1)
        return group == 1 ? 0.5 : 2;
    return fl_exp(fl_log_e(2) * (2 * group - group_count) / (group_count - 2));
}

/* A sample without a size could not be read when it was listed. It joins the fullest bucket, which
 * has the most others to replace it with. */
static void assign_buckets(const fl_sampler *sampler, const fl_dataset *dataset, int32_t *keys)
{
    const fl_sampler_opts *opts = sampler->opts;
    double edges[FL_MAX_BUCKETS] = {0};
    for (int group = 1; group < opts->aspect_groups; group++)
        edges[group] = fl_aspect_group_edge(opts->aspect_groups, group);
    int64_t counts[FL_MAX_BUCKETS] = {0};
    int fullest = 0;
    for (int64_t i = 0; i < sampler->size; i++) {
        fl_size size;
        keys[i] = -1;
        if (!fl_dataset_image_size(dataset, i, &size))
            continue;
        int key = opts->buckets.count > 0 ? fl_bucket_nearest(opts->buckets, size) : 0;
        while (key + 1 < opts->aspect_groups && ratio_of(size) >= edges[key + 1])
            key++;
        keys[i] = key;
        if (++counts[key] > counts[fullest])
            fullest = key;
    }
    for (int64_t i = 0; i < sampler->size; i++)
        keys[i] = keys[i] < 0 ? fullest : keys[i];
}

static fl_status share_by_weight(fl_sampler *sampler, fl_error *err)
{
    const fl_partition *p = &sampler->partition;
    double *sums = calloc(sampler->size, sizeof *sums), total = 0;
    if (!sums)
        return fl_fail_memory(err);
    for (int64_t i = 0; i < sampler->size; i++)
        sums[i] = total += sampler->sums[p->members[i]];
    free(sampler->sums);
    sampler->sums = sums;
    for (int part = 0; part < p->count; part++) {
        double weight = sums[p->starts[part + 1] - 1] - (part > 0 ? sums[p->starts[part] - 1] : 0);
        sampler->counts[part] =
            weight > 0 ? (uint64_t)fmax(rint(weight / total * (double)sampler->size), 1) : 0;
    }
    return FL_OK;
}

static bool pads_remainders(const fl_sampler *sampler)
{
    return sampler->opts->buckets.count > 0;
}

static fl_runs runs_of(const fl_sampler *sampler)
{
    return (fl_runs){.size = (uint64_t)sampler->opts->group,
                     .buckets = {sampler->bucket_count, sampler->counts},
                     .is_shuffled = sampler->opts->shuffle};
}

fl_status fl_buckets_init(fl_sampler *sampler, const fl_dataset *dataset, fl_error *err)
{
    int32_t *keys = calloc(sampler->size, sizeof *keys);
    if (!keys)
        return fl_fail_memory(err);
    assign_buckets(sampler, dataset, keys);
    fl_status status =
        fl_partition_init(&sampler->partition, keys, sampler->size, FL_MAX_BUCKETS, err);
    free(keys);
    FL_TRY(status);
    FL_TRY(fl_dataset_verify(dataset, 0, err)); /* fails if any size was damaged */
    sampler->bucket_count = (int)sampler->partition.count;
    for (int part = 0; part < sampler->bucket_count; part++)
        sampler->counts[part] = (uint64_t)fl_partition_size(&sampler->partition, part);
    if (sampler->sums)
        FL_TRY(share_by_weight(sampler, err));
    int64_t filled = 0;
    for (int part = 0; part < sampler->bucket_count; part++) {
        int64_t count = (int64_t)sampler->counts[part];
        sampler->first_runs[part + 1] = sampler->first_runs[part] + count / sampler->opts->group;
        filled += count;
    }
    fl_runs runs = runs_of(sampler);
    sampler->length = pads_remainders(sampler) ? fl_runs_length(&runs) : filled;
    return FL_OK;
}

/* From positions to samples */

typedef struct {
    int part;
    int64_t offset; /* among the bucket's positions; its count or more for padding */
} place;

static int64_t permute_if_shuffled(const fl_sampler *sampler, fl_rng rng, int64_t size, int64_t x,
                                   int64_t (*permute)(const fl_permutation *, int64_t))
{
    if (!sampler->opts->shuffle)
        return x;
    fl_permutation order = fl_permutation_draw(&rng, size);
    return permute(&order, x);
}

static fl_rng rng_of_runs(fl_draw_key address)
{
    return fl_sampler_rng(address, "sampler.runs", 0);
}

static fl_rng rng_of_bucket(fl_draw_key address, int part)
{
    return fl_sampler_rng(address, "sampler.bucket", (uint64_t)part);
}

static int64_t full_runs(const fl_sampler *sampler)
{
    return sampler->first_runs[sampler->bucket_count];
}

/* The positions that a bucket's remainder takes. */
static int64_t tail_length(const fl_sampler *sampler, int part)
{
    int64_t group = sampler->opts->group;
    return pads_remainders(sampler) ? group : (int64_t)sampler->counts[part] % group;
}

static place place_in_full_run(const fl_sampler *sampler, fl_draw_key address)
{
    int64_t group = sampler->opts->group, position = (int64_t)address.position;
    int64_t run = permute_if_shuffled(sampler, rng_of_runs(address), full_runs(sampler),
                                      position / group, fl_permute);
    int part = 0;
    while (sampler->first_runs[part + 1] <= run)
        part++;
    return (place){part, (run - sampler->first_runs[part]) * group + position % group};
}

static place place_of(const fl_sampler *sampler, fl_draw_key address)
{
    assert(address.position < (uint64_t)sampler->length);
    int64_t group = sampler->opts->group;
    int64_t offset = (int64_t)address.position - full_runs(sampler) * group;
    if (offset < 0)
        return place_in_full_run(sampler, address);
    fl_runs runs = runs_of(sampler);
    int parts[FL_MAX_BUCKETS], *part = parts;
    fl_runs_list_short(&runs, address.epoch, parts);
    for (; offset >= tail_length(sampler, *part); part++)
        offset -= tail_length(sampler, *part);
    return (place){*part, (int64_t)sampler->counts[*part] / group * group + offset};
}

int fl_buckets_part_at(const fl_sampler *sampler, fl_draw_key address)
{
    if (address.position < (uint64_t)sampler->length)
        return place_of(sampler, address).part;
    int fullest = 0;
    for (int part = 1; part < sampler->bucket_count; part++)
        fullest = sampler->counts[part] > sampler->counts[fullest] ? part : fullest;
    return fullest;
}

int64_t fl_buckets_count_samples(const fl_sampler *sampler, fl_slice slice)
{
    place at = place_of(sampler, (fl_draw_key){slice.seed, slice.epoch, slice.start});
    return FL_MIN(FL_MAX((int64_t)sampler->counts[at.part] - at.offset, 0), (int64_t)slice.count);
}

int64_t fl_buckets_pick(const fl_sampler *sampler, fl_draw_key address)
{
    const fl_partition *p = &sampler->partition;
    place at = place_of(sampler, address);
    assert(at.offset < (int64_t)sampler->counts[at.part]);
    int64_t start = p->starts[at.part], end = p->starts[at.part + 1];
    int64_t offset = (int64_t)fl_sampler_without_repeats(sampler, (uint64_t)at.offset);
    if (sampler->sums) {
        fl_rng rng = address.attempt > 0
                         ? fl_rng_at(address, fl_rng_stream("sampler.replace", 0))
                         : fl_sampler_rng(address, "sampler.weights",
                                          (uint64_t)(offset * FL_MAX_BUCKETS + at.part));
        bool stays = address.attempt <= WEIGHTED_REPLACEMENTS_FROM_BUCKET;
        return p->members[fl_sampler_draw_weighted(sampler, stays ? start : 0,
                                                   stays ? end : sampler->size, &rng)];
    }
    if (address.attempt > 0)
        return fl_partition_replace(p, at.part, address);
    return p->members[start + permute_if_shuffled(sampler, rng_of_bucket(address, at.part),
                                                  end - start, offset, fl_permute)];
}

/* From samples to positions */

static place place_of_sample(const fl_sampler *sampler, fl_draw_key address, int64_t index)
{
    const fl_partition *p = &sampler->partition;
    for (int part = 0;; part++) {
        assert(part < p->count);
        const int64_t *members = p->members + p->starts[part];
        int64_t size = fl_partition_size(p, part);
        const int64_t *found = bsearch(&index, members, size, sizeof index, fl_compare_int64);
        if (found)
            return (place){part, permute_if_shuffled(sampler, rng_of_bucket(address, part), size,
                                                     found - members, fl_unpermute)};
    }
}

uint64_t fl_buckets_find(const fl_sampler *sampler, fl_draw_key address, int64_t index)
{
    assert(fl_sampler_is_permutation(sampler));
    int64_t group = sampler->opts->group;
    place at = place_of_sample(sampler, address, index);
    int64_t run = sampler->first_runs[at.part] + at.offset / group;
    if (run < sampler->first_runs[at.part + 1]) {
        run = permute_if_shuffled(sampler, rng_of_runs(address), full_runs(sampler), run,
                                  fl_unpermute);
        return (uint64_t)(run * group + at.offset % group);
    }
    fl_runs runs = runs_of(sampler);
    int parts[FL_MAX_BUCKETS];
    fl_runs_list_short(&runs, address.epoch, parts);
    int64_t start = full_runs(sampler) * group;
    for (const int *part = parts; *part != at.part; part++)
        start += tail_length(sampler, *part);
    return (uint64_t)(start + at.offset % group);
}
