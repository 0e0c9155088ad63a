#include "pipeline/dataset/fingerprint.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/dataset/masks.h"
#include "pipeline/support/parallel.h"

/* Past any usual header and thumbnail. */
enum { HASHED_BYTES = 256 << 10 };

static uint64_t add_word(uint64_t hash, uint64_t word)
{
    word = htole64(word);
    return XXH3_64bits_withSeed(&word, sizeof word, hash);
}

uint64_t fl_fingerprint_range(const fl_listing *listing, size_t first, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = first; i < first + count; i++) {
        const char *name = fl_listing_name(listing, i);
        hash = XXH3_64bits_withSeed(name, strlen(name), hash);
        const char *mask = fl_listing_mask_name(listing, i);
        if (fl_listing_has_masks(listing))
            hash = XXH3_64bits_withSeed(mask, strlen(mask), hash);
        if (listing->columns == 0)
            hash = add_word(hash, fl_listing_entry(listing, i)->label);
        for (int column = 0; column < listing->columns; column++) {
            uint32_t bits;
            memcpy(&bits, fl_listing_values(listing, i) + column, sizeof bits);
            hash = add_word(hash, bits);
        }
    }
    return hash;
}

uint64_t fl_fingerprint_names(const fl_listing *listing)
{
    return fl_fingerprint_range(listing, 0, fl_listing_size(listing));
}

/* Lengths alone would not do, since uncompressed images of one size all have the same. */
typedef struct {
    const fl_extent *first, *last; /* of the shard's samples in the listing; NULL if it has none */
    uint64_t hash;
} shard_digest;

static fl_status add_image(const fl_extent *image, fl_buffer *bytes, uint64_t *hash, fl_error *err)
{
    if (fl_shard_file_read(image->shard, image->offset, FL_MIN(image->size, HASHED_BYTES), bytes,
                           err) != FL_OK)
        return fl_error_context(err, "shard %s", image->shard->path);
    *hash = XXH3_64bits_withSeed(bytes->data, bytes->size, *hash);
    return FL_OK;
}

static fl_status digest_shard(void *digests, size_t position, int thread, fl_error *err)
{
    (void)thread;
    shard_digest *digest = (shard_digest *)digests + position;
    if (!digest->first)
        return FL_OK;
    fl_buffer bytes = {0};
    fl_status status = add_image(digest->first, &bytes, &digest->hash, err);
    if (status == FL_OK)
        status = add_image(digest->last, &bytes, &digest->hash, err);
    fl_buffer_free(&bytes);
    return status;
}

fl_status fl_fingerprint_add_contents(const fl_listing *listing, uint64_t *fingerprint,
                                      fl_error *err)
{
    shard_digest *digests = calloc(listing->shard_count, sizeof *digests);
    if (!digests)
        return fl_fail_memory(err);
    const fl_extent *images = (const fl_extent *)listing->extents.data;
    const fl_extent *end = images + fl_listing_size(listing);
    for (const fl_extent *image = images; image < end; image++) {
        shard_digest *digest = &digests[image->shard - listing->shards];
        digest->first = digest->first ? digest->first : image;
        digest->last = image;
    }
    fl_parallel_work work = {.count = listing->shard_count,
                             .run = digest_shard,
                             .context = digests,
                             .threads = FL_LISTING_THREADS};
    fl_status status = fl_parallel_run(&work, err);
    for (const fl_extent *image = images; status == FL_OK && image < end; image++) {
        *fingerprint = add_word(*fingerprint, image->size);
        *fingerprint = add_word(*fingerprint, digests[image->shard - listing->shards].hash);
    }
    free(digests);
    return status;
}
