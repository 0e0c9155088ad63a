#include "pipeline/dataset/sampler/partition.h"

#include <assert.h>
#include <stdlib.h>

#include "pipeline/dataset/sampler/permutation.h"

/* `next` starts zeroed, with a place for each key. */
static fl_status sort_by_counting(fl_partition *p, const int32_t *keys, int64_t size, int64_t *next,
                                  int64_t key_count, fl_error *err)
{
    for (int64_t i = 0; i < size; i++) {
        assert(keys[i] < key_count);
        if (keys[i] >= 0)
            p->count += next[keys[i]]++ == 0;
    }
    p->keys = calloc(p->count + 1, sizeof *p->keys);
    p->starts = calloc(p->count + 1, sizeof *p->starts);
    p->members = calloc(size + 1, sizeof *p->members);
    if (!p->keys || !p->starts || !p->members)
        return fl_fail_memory(err);
    for (int64_t key = 0, part = 0; key < key_count; key++) {
        if (next[key] == 0)
            continue;
        p->keys[part] = key;
        p->starts[part + 1] = p->starts[part] + next[key];
        next[key] = p->starts[part++];
    }
    for (int64_t i = 0; i < size; i++)
        if (keys[i] >= 0)
            p->members[next[keys[i]]++] = i;
    return FL_OK;
}

fl_status fl_partition_init(fl_partition *partition, const int32_t *keys, int64_t size,
                            int64_t key_count, fl_error *err)
{
    *partition = (fl_partition){0};
    int64_t *next = calloc(key_count + 1, sizeof *next);
    if (!next)
        return fl_fail_memory(err);
    fl_status status = sort_by_counting(partition, keys, size, next, key_count, err);
    free(next);
    return status;
}

void fl_partition_free(fl_partition *partition)
{
    free(partition->keys);
    free(partition->starts);
    free(partition->members);
    *partition = (fl_partition){0};
}

int64_t fl_partition_replace(const fl_partition *partition, int64_t part, fl_draw_key address)
{
    assert(address.attempt > 0);
    int64_t start = partition->starts[part], size = fl_partition_size(partition, part);
    int64_t tried = address.attempt - 1, total = partition->starts[partition->count];
    if (start + tried >= total)
        return partition->members[FL_MAX(total - 1 - tried, 0)];
    if (tried >= size)
        return partition->members[start + tried];
    address.attempt = 0;
    fl_rng rng = fl_rng_at(address, fl_rng_stream("sampler.replace", 0));
    fl_permutation order = fl_permutation_draw(&rng, size);
    return partition->members[start + fl_permute(&order, tried)];
}
