/* From a finished batch back to what a person can look at. Everything is read from the very tensors
 * that a trainer gets, so a fault in any of them shows on the sheet. */
#pragma once

#include "pipeline/engine/job/job.h"
#include "stages/objects/objects.h"

/* One view of a row that has a sample. The job has at least the fields of fl_row_needed_fields. */
typedef struct {
    const fl_job *job;
    int view, row;
    const int *bands; /* the main image's channels to show as red, green and blue, or NULL */
} fl_shown_row;

/* The images, the masks, the objects and their sizes. */
fl_field_set fl_row_needed_fields(const fl_schema *schema);

static inline bool fl_field_is_mask(const fl_field *field)
{
    return field->type == &fl_field_mask || field->type == &fl_field_paired_mask;
}

/* One of the pipeline's rasters as RGB in `memory`, without the batch's padding. For an image, the
 * patches, the layout, the dtype and `normalize` are undone, and deep values are stretched. A mask
 * gets a color for each label, and sets those labels in `is_present`. */
fl_status fl_row_image(fl_shown_row row, int raster, fl_buffer *memory, fl_patch *rgb,
                       bool is_present[FL_MAX_MASK_LABEL + 1], fl_error *err);

/* Of a field of text that the job has. */
fl_bytes fl_row_text(fl_shown_row row, int field);

/* 0 if the dataset has no annotations. */
int fl_row_object_count(fl_shown_row row);

/* Its coordinates are pixels of the image, whatever the recipe's `box_format` and `coordinates`. */
typedef struct {
    fl_box box;
    int64_t label;
    bool is_crowd;
    fl_patch mask;          /* with the size of the image; its data is NULL if there are no masks */
    const float *keypoints; /* NULL, or x, y and visibility for each; see `unit` */
    fl_vertex unit;         /* the pixels in one unit of a keypoint's x and y */
} fl_shown_object;

fl_shown_object fl_row_object(fl_shown_row row, int object);

/* Whether an earlier object of the row has the same class. */
bool fl_row_repeats_class(fl_shown_row row, int object);

/* Of the main image, without the batch's padding. */
fl_size fl_row_size(fl_shown_row row);
