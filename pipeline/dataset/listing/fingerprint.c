#include "pipeline/dataset/listing/fingerprint.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/dataset/listing/pair_columns.h"
#include "pipeline/support/parallel.h"

/* Past any usual header and thumbnail. */
enum { HASHED_BYTES = 256 << 10 };

static uint64_t add_word(uint64_t hash, uint64_t word)
{
    word = htole64(word);
    return XXH3_64bits_withSeed(&word, sizeof word, hash);
}

static uint64_t add_text(uint64_t hash, const fl_listing *listing, int column, int64_t row)
{
    /* Derived names do not count, whether or not the listing spells them out. */
    const fl_listing_column *c = &listing->columns[column];
    bool has_texts = fl_listing_has_texts(c) && !(c->suffix && *c->suffix);
    fl_bytes text = has_texts ? fl_listing_text(listing, column, row) : (fl_bytes){0};
    return XXH3_64bits_withSeed(text.data, text.size, hash);
}

uint64_t fl_fingerprint_names(const fl_listing *listing, fl_selection selection)
{
    int width = listing->columns[FL_COLUMN_LABEL].width;
    bool has_masks = listing->columns[FL_COLUMN_MASK].role == FL_COLUMN_MASK;
    uint64_t hash = 0;
    for (int64_t i = 0; i < selection.count; i++) {
        int64_t row = fl_selection_row(selection, i);
        hash = add_text(hash, listing, FL_COLUMN_IMAGE, row);
        if (has_masks)
            hash = add_text(hash, listing, FL_COLUMN_MASK, row);
        const void *label = fl_listing_label(listing, row);
        if (width == 0)
            hash = add_word(hash, *(const int64_t *)label);
        for (int k = 0; k < width; k++) {
            uint32_t bits;
            memcpy(&bits, (const float *)label + k, sizeof bits);
            hash = add_word(hash, bits);
        }
    }
    return hash;
}

/* Lengths alone would not do, since uncompressed images of one size all have the same. */
typedef struct {
    const fl_storage *storage;
    fl_container *shard; /* NULL if none of its samples is selected */
    fl_extent first, last;
    uint64_t hash;
} shard_digest;

static fl_status add_image(shard_digest *digest, fl_extent image, fl_buffer *bytes, fl_error *err)
{
    /* Only tar files are twins, and only their members can be read in part. */
    if (digest->shard->type != &fl_container_tar)
        return FL_OK;
    image.size = FL_MIN(image.size, HASHED_BYTES);
    if (fl_container_read(digest->shard, digest->storage, image, bytes, err) != FL_OK)
        return fl_error_context(err, "shard %s", digest->shard->path);
    digest->hash = XXH3_64bits_withSeed(bytes->data, bytes->size, digest->hash);
    return FL_OK;
}

static fl_status digest_shard(void *digests, size_t position, int thread, fl_error *err)
{
    (void)thread;
    shard_digest *digest = (shard_digest *)digests + position;
    if (!digest->shard)
        return FL_OK;
    fl_buffer bytes = {0};
    fl_status status = add_image(digest, digest->first, &bytes, err);
    if (status == FL_OK)
        status = add_image(digest, digest->last, &bytes, err);
    fl_buffer_free(&bytes);
    return status;
}

static fl_status add_contents(const fl_listing *listing, const fl_storage *storage,
                              fl_selection selection, uint64_t *hash, fl_error *err)
{
    shard_digest *digests = calloc(listing->container_count, sizeof *digests);
    if (!digests)
        return fl_fail_memory(err);
    for (int64_t i = 0; i < selection.count; i++) {
        fl_extent image =
            fl_listing_extent(listing, FL_COLUMN_IMAGE, fl_selection_row(selection, i));
        shard_digest *digest = &digests[image.container];
        if (!digest->shard)
            *digest = (shard_digest){
                .storage = storage, .shard = &listing->containers[image.container], .first = image};
        digest->last = image;
    }
    fl_parallel_work work = {.count = listing->container_count,
                             .run = digest_shard,
                             .context = digests,
                             .threads = FL_LISTING_THREADS};
    fl_status status = fl_parallel_run(&work, err);
    for (int64_t i = 0; status == FL_OK && i < selection.count; i++) {
        fl_extent image =
            fl_listing_extent(listing, FL_COLUMN_IMAGE, fl_selection_row(selection, i));
        *hash = add_word(add_word(*hash, image.size), digests[image.container].hash);
    }
    free(digests);
    return status;
}

/* A part may take a field from other members than the recipe's `from` names, and the recipe's
 * fingerprint does not see that. */
static uint64_t add_field_names(uint64_t hash, const fl_listing *listing, fl_selection selection)
{
    for (int column = 0; column < listing->column_count; column++) {
        const fl_listing_column *c = &listing->columns[column];
        if (c->role != FL_COLUMN_FIELD || c->encoding != FL_ENCODING_MEMBER)
            continue;
        hash = XXH3_64bits_withSeed(c->suffix, c->suffix ? strlen(c->suffix) : 0, hash);
        for (int64_t i = 0; i < selection.count; i++)
            hash = add_text(hash, listing, column, fl_selection_row(selection, i));
    }
    return hash;
}

uint64_t fl_fingerprint_add_share(uint64_t fingerprint, int64_t end, float share)
{
    uint32_t bits;
    memcpy(&bits, &share, sizeof bits);
    return add_word(add_word(fingerprint, end), bits);
}

uint64_t fl_fingerprint_add_column(uint64_t fingerprint, const fl_listing *listing,
                                   fl_selection selection, int column)
{
    for (int64_t i = 0; i < selection.count; i++)
        fingerprint = add_text(fingerprint, listing, column, fl_selection_row(selection, i));
    return fingerprint;
}

fl_status fl_fingerprint_find(const fl_listing *listing, const fl_storage *storage,
                              fl_selection selection, uint64_t *fingerprint,
                              uint64_t *former_fingerprint, fl_error *err)
{
    uint64_t hash = fl_fingerprint_names(listing, selection);
    for (int column = 0; column < listing->column_count; column++) {
        const fl_listing_column *c = &listing->columns[column];
        bool is_covered =
            c->encoding == FL_ENCODING_TEXT ? !c->is_undeclared : fl_column_is_pair(c);
        for (int64_t i = 0; is_covered && i < selection.count; i++)
            hash = add_text(hash, listing, column, fl_selection_row(selection, i));
    }
    for (int64_t i = 0; listing->covers_lengths && i < selection.count; i++)
        hash = add_word(
            hash, fl_listing_extent(listing, FL_COLUMN_IMAGE, fl_selection_row(selection, i)).size);
    const fl_annotation_format *format = &listing->annotations.format;
    for (int i = 0; format->flip_order && i < format->keypoint_count; i++)
        hash = add_word(hash, format->flip_order[i]);
    if (listing->part_count > 0)
        hash = add_field_names(hash, listing, selection);
    *fingerprint = *former_fingerprint = hash;
    return listing->has_twin_shards ? add_contents(listing, storage, selection, fingerprint, err)
                                    : FL_OK;
}
