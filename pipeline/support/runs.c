#include "pipeline/support/runs.h"

#include <inttypes.h>

#include "pipeline/support/streams.h"

bool fl_runs_are_valid(const fl_runs *runs, uint64_t length)
{
    if (runs->size == 0)
        return true;
    if (runs->size > FL_MAX_GROUP || runs->multiple < 1 || runs->size % runs->multiple != 0 ||
        runs->buckets.count > FL_MAX_BUCKETS)
        return false;
    for (int i = 0; i < runs->buckets.count; i++)
        if (runs->buckets.at[i] > INT64_MAX / 2 / FL_MAX_BUCKETS)
            return false;
    return (uint64_t)fl_runs_length(runs) == length;
}

int64_t fl_runs_length(const fl_runs *runs)
{
    uint64_t count = 0;
    for (int i = 0; i < runs->buckets.count; i++)
        count += (runs->buckets.at[i] + runs->size - 1) / runs->size;
    return (int64_t)(count * runs->size);
}

int64_t fl_runs_full_length(const fl_runs *runs)
{
    uint64_t count = 0;
    for (int i = 0; i < runs->buckets.count; i++)
        count += runs->buckets.at[i] / runs->size;
    return (int64_t)(count * runs->size);
}

/* Multiples of the golden ratio spread evenly, even over a few epochs, and a client needs no random
 * generator for them. */
int fl_runs_list_short(const fl_runs *runs, uint64_t epoch, int buckets[FL_MAX_BUCKETS])
{
    int count = 0;
    for (int i = 0; i < runs->buckets.count; i++)
        count += fl_runs_remainder(runs, i) > 0;
    uint64_t share = runs->is_shuffled ? (uint32_t)(epoch * 0x9e3779b9) : 0;
    int shift = (int)(share * (uint64_t)count >> 32);
    for (int i = 0, place = shift; count > 0 && i < runs->buckets.count; i++)
        if (fl_runs_remainder(runs, i) > 0)
            buckets[place++ % count] = i;
    return count;
}

fl_status fl_runs_check_batch_size(const fl_runs *runs, int64_t batch_size, fl_error *err)
{
    if (runs->size == 0)
        return FL_OK;
    if ((uint64_t)batch_size % runs->multiple != 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "the batch size, %" PRId64
                       ", must be a multiple of sampler.per_class, %" PRIu64,
                       batch_size, runs->multiple);
    if (runs->size % (uint64_t)batch_size != 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "a batch must lie within one of the sampler's runs, but the batch size, "
                       "%" PRId64 ", does not divide sampler.group, %" PRIu64
                       "; set sampler.group to %" PRId64 " or a multiple of that",
                       batch_size, runs->size, batch_size);
    return FL_OK;
}
