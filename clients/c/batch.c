#include "clients/c/batch.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "clients/c/api.h"
#include "pipeline/support/text.h"

enum { SPARE_BATCHES = 4 };

struct fl_batch_pool {
    atomic_int users, leases;
    _Atomic(feedline_batch *) spares[SPARE_BATCHES];
};

static void destroy_batch(feedline_batch *batch)
{
    if (batch)
        fl_buffer_free(&batch->copy);
    free(batch);
}

fl_batch_pool *fl_batch_pool_new(void)
{
    fl_batch_pool *pool = calloc(1, sizeof *pool);
    if (pool)
        pool->users = 1;
    return pool;
}

void fl_batch_pool_release(fl_batch_pool **pool)
{
    if (*pool && atomic_fetch_sub(&(*pool)->users, 1) == 1) {
        for (int i = 0; i < SPARE_BATCHES; i++)
            destroy_batch((*pool)->spares[i]);
        free(*pool);
    }
    *pool = NULL;
}

int fl_batch_pool_leases(const fl_batch_pool *pool)
{
    return pool->leases;
}

static void hand_out(feedline_batch *batch, fl_batch_pool *pool, const fl_manifest *manifest,
                     uint8_t *data)
{
    batch->data = data;
    batch->manifest = *manifest;
    batch->pool = pool;
    pool->users++;
    pool->leases += batch->mapped;
}

fl_status fl_batch_allocate(fl_batch_pool *pool, const fl_manifest *manifest,
                            feedline_batch **batch, fl_error *err)
{
    feedline_batch *b = NULL;
    for (int i = 0; i < SPARE_BATCHES && !b; i++)
        b = atomic_exchange(&pool->spares[i], NULL);
    if (!b && !(b = calloc(1, sizeof *b)))
        return fl_fail_memory(err);
    if (fl_buffer_resize(&b->copy, manifest->bytes, err) != FL_OK) {
        destroy_batch(b);
        return FL_ERR_MEMORY;
    }
    hand_out(*batch = b, pool, manifest, b->copy.data);
    return FL_OK;
}

/* Spares the trainer the page faults. Linux maps 64 KiB around each read, and this costs a third of
 * what MAP_POPULATE does, which visits every page. */
static void fault_in(const volatile uint8_t *data, size_t size)
{
    enum { FAULT_AROUND_BYTES = 64 << 10 };
    for (size_t offset = 0; offset < size; offset += FAULT_AROUND_BYTES)
        (void)data[offset];
}

fl_status fl_batch_map(fl_batch_pool *pool, const fl_manifest *manifest, int descriptor,
                       feedline_batch **batch, fl_error *err)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0 || (size_t)info.st_size < manifest->bytes)
        return fl_fail(err, FL_ERR_PROTOCOL, "a batch is larger than its shared memory");
    void *data = mmap(NULL, manifest->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return fl_fail(err, FL_ERR_MEMORY, "cannot map a batch of %zu bytes: %m", manifest->bytes);
    if (!(*batch = calloc(1, sizeof **batch))) {
        munmap(data, manifest->bytes);
        return fl_fail_memory(err);
    }
    fault_in(data, manifest->bytes);
    (*batch)->mapped = true;
    hand_out(*batch, pool, manifest, data);
    return FL_OK;
}

void feedline_batch_release(feedline_batch **batch)
{
    feedline_batch *b = *batch;
    *batch = NULL;
    if (!b)
        return;
    fl_batch_pool *pool = b->pool;
    if (b->mapped) {
        munmap(b->data, b->manifest.bytes);
        pool->leases--;
    } else {
        for (int i = 0; i < SPARE_BATCHES && b; i++)
            b = atomic_exchange(&pool->spares[i], b);
    }
    destroy_batch(b);
    fl_batch_pool_release(&pool);
}

const char *feedline_batch_address(const feedline_batch *batch)
{
    return batch->address;
}

const char *feedline_batch_name(const feedline_batch *batch, int number)
{
    return number >= 0 && number < batch->manifest.count ? batch->manifest.fields[number].name
                                                         : NULL;
}

feedline_status feedline_batch_tensor(const feedline_batch *batch, const char *name,
                                      feedline_tensor *tensor, feedline_error *error)
{
    const char *names[FL_MAX_FIELDS + 1] = {0};
    for (int i = 0; i < batch->manifest.count; i++)
        names[i] = batch->manifest.fields[i].name;
    int index = fl_text_find(name, names);
    if (index < 0) {
        fl_error err;
        fl_fail(&err, FL_ERR_VALUE, "a batch has no field '%s'", name);
        return fl_api_result(fl_text_suggest(&err, name, names), &err, error);
    }
    const fl_field *field = &batch->manifest.fields[index];
    *tensor = (feedline_tensor){batch->data + field->offset, (feedline_dtype)field->dtype,
                                field->rank, field->dims};
    return FEEDLINE_OK;
}
