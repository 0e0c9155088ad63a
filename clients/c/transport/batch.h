/* A received batch, which is either a private mapping of the daemon's slot or a copy.
 *
 * A mapping holds a lease: the daemon does not reuse the slot until that ends. A batch may
 * outlive its loader, and any thread may release it. */
#pragma once

#include "clients/c/include/feedline.h"
#include "clients/c/transport/mapping.h"
#include "kernels/base/buffer.h"
#include "pipeline/support/address.h"
#include "pipeline/support/manifest.h"

/* A pool recycles the memory of copies and the mappings of slots, and counts leases. Checking a
 * mapping or unmapping it takes a while, so the pool queues released mappings for its owner's
 * thread to deal with in place of the trainer's.
 *
 * It is freed once its owner has closed it and all its batches are released. It takes no lock, so
 * a forked child may release what it inherited. */
typedef struct fl_batch_pool fl_batch_pool;

fl_status fl_batch_pool_new(fl_batch_pool **pool, fl_error *err);

/* After this, a batch is unmapped by whoever releases it. */
void fl_batch_pool_close(fl_batch_pool **pool);

/* Readable when there is something for fl_batch_pool_end_leases to do. */
int fl_batch_pool_event(const fl_batch_pool *pool);

/* Only the owner's thread calls this, fl_batch_pool_trim and fl_batch_map. */
void fl_batch_pool_end_leases(fl_batch_pool *pool);

/* Frees the mappings and copies that have been unused since before that time. A trainer may get
 * copies only during a shortage, and should not keep their memory for the rest of its run. */
void fl_batch_pool_trim(fl_batch_pool *pool, int64_t kept_before);

/* The mapped batches that are not yet released. */
int fl_batch_pool_leases(const fl_batch_pool *pool);

struct feedline_batch {
    uint8_t *data;
    fl_manifest manifest;
    fl_batch_pool *pool;
    bool mapped;
    fl_slot_mapping mapping;
    fl_buffer copy;
    int64_t released_at; /* of a copy that the pool keeps */
    feedline_batch *next_released;
    char address[FL_ADDRESS_SIZE];
    struct {
        fl_manifest *packet_tensors; /* NULL in an ordinary batch */
        struct fl_gpu_buffer *buffer;
        int first_tensor;
    } gpu; /* see gpu/device_batch.h */
};

/* A batch whose bytes the caller is to fill. */
fl_status fl_batch_allocate(fl_batch_pool *pool, const fl_manifest *manifest,
                            feedline_batch **batch, fl_error *err);

/* The mapping keeps the lease, so the caller closes the descriptor. */
fl_status fl_batch_map(fl_batch_pool *pool, const fl_manifest *manifest, int descriptor,
                       feedline_batch **batch, fl_error *err);
