/* The interface of the stages that act on a whole batch, once all its rows have been written.
 *
 * Such a stage draws once for the slice. A request may leave any field out, so what the stage does
 * to one field must not depend on another's bytes.
 *
 * Several workers may run it at once, each on a part of the batch: some of the fields, and a band
 * of the main image's lines. So neither may one line of the images depend on another. */
#pragma once

#include <jansson.h>

#include "kernels/image/mix.h"
#include "stages/fields/field.h"
#include "stages/random/rng.h"

typedef struct {
    int64_t index; /* of the sample, or -1 for padding */
    bool valid;
} fl_batch_row;

typedef struct {
    const fl_format *format;
    const fl_schema *schema;
    const fl_kernels *kernels;
    uint64_t start; /* the position of the first row */
    int count;
    const fl_batch_row *rows;
    fl_size size; /* of the main image's first view */
    fl_rect band; /* the whole lines of each main image that the stage may read and write */

    /* By field, the rows of its first view. The data is NULL for a field that the stage must leave
     * alone, because it is ragged, was not asked for, is in another part, or has been done by a
     * GPU. */
    struct {
        uint8_t *data;
        size_t row_bytes;
    } fields[FL_MAX_FIELDS];
} fl_batch;

/* Each member is optional. Those that take `rng` get the same one for a slice. */
typedef struct {
    bool is_exclusive; /* no other such stage may be in the recipe */

    /* Once, when the pipeline opens: changes the fields that it writes, or refuses the schema. */
    fl_status (*adapt_schema)(const void *opts, fl_schema *schema, fl_error *err);

    /* Changes the shape in which the main image is delivered. */
    fl_status (*reshape)(const void *opts, fl_shape *shape, fl_error *err);

    /* Changes the rows in place. */
    fl_status (*run)(const void *opts, fl_rng *rng, const fl_batch *batch, fl_error *err);

    /* What `run` does to the main image, as plain data, so that a GPU can do that part. */
    fl_image_mix (*draw_image_mix)(const void *opts, fl_rng *rng, fl_size size);

    /* Adds what it draws to each row's JSON object, for `feedline explain`. That is NULL for a row
     * that is not valid, and the batch has no data. */
    fl_status (*note)(const void *opts, fl_rng *rng, const fl_batch *batch, json_t *const *notes,
                      fl_error *err);
} fl_batch_stage;
