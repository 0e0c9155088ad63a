/* What an annotation file says about one image, whatever its format.
 *
 * A layout encodes each image's annotation into an inline column of the listing, and the engine
 * decodes it for each sample. Coordinates come back exactly as they were parsed, because a mask's
 * pixels depend on their last digit. */
#pragma once

#include <math.h>

#include "kernels/base/arena.h"
#include "kernels/base/buffer.h"

/* Pixel edges lie at integers, so pixel i covers i to i + 1. */
typedef struct {
    double x1, y1, x2, y2;
} fl_box;

enum { FL_MAX_COORDINATE = 1 << 24, FL_MAX_KEYPOINTS = 1024 };

/* Every number in an annotation is one. False for NaN. */
static inline bool fl_is_coordinate(double value)
{
    return fabs(value) <= FL_MAX_COORDINATE;
}

static inline bool fl_box_has_coordinates(fl_box box)
{
    return fl_is_coordinate(box.x1) && fl_is_coordinate(box.y1) && fl_is_coordinate(box.x2) &&
           fl_is_coordinate(box.y2);
}

typedef enum { FL_POINT_UNLABELLED, FL_POINT_HIDDEN, FL_POINT_VISIBLE } fl_visibility;

typedef struct {
    double x, y;
    fl_visibility visibility;
} fl_keypoint;

typedef struct {
    double x, y;
} fl_vertex;

typedef struct {
    int count;
    const fl_vertex *vertices;
} fl_polygon;

typedef struct {
    int64_t label; /* as it is delivered */
    fl_box box;    /* it may be empty or overhang the image */
    bool is_crowd;

    /* Its mask is the union of its polygons, or else its run lengths, or else empty. The runs go
     * down the columns of the annotation's `size`, start with zeros, and cover all of it. */
    int polygon_count;
    const fl_polygon *polygons;
    int run_count;
    const uint32_t *runs;

    const fl_keypoint *keypoints; /* as many as the format says, or NULL for all unlabelled */

    fl_bytes stored_mask; /* unless it is empty, it is encoded in place of polygons and runs */
} fl_annotated_object;

typedef struct {
    int64_t image_id;
    fl_bytes text_id;  /* in place of `image_id`, if the format has text ids */
    fl_size size;      /* that the file declares for the image, or {0, 0} */
    bool is_in_shares; /* coordinates are shares of the image's sides, and not pixels */
    int count;
    const fl_annotated_object *objects;
    fl_bytes stored_masks; /* after decoding without masks: those of all the objects, unchecked */
} fl_annotation;

/* What all the annotations of a dataset have in common. */
typedef struct {
    bool has_masks, has_text_ids;
    int keypoint_count;
    const int *flip_order; /* which keypoint each becomes in a mirror, or NULL if that is unknown */
    int class_count;       /* every label is below it; 0 if that is unknown */
} fl_annotation_format;

/* Appends the annotation to `out`. */
fl_status fl_annotation_encode(const fl_annotation *annotation, const fl_annotation_format *format,
                               fl_buffer *out, fl_error *err);

/* The result points into `arena` and `stored`. Without `with_masks` it has no polygons or runs,
 * which saves most of the time. Any bytes are safe: wrong ones give FL_ERR_MISMATCH. */
fl_status fl_annotation_decode(fl_bytes stored, const fl_annotation_format *format, bool with_masks,
                               fl_arena *arena, fl_annotation *annotation, fl_error *err);

/* Only its `size`, in constant time; {0, 0} for wrong bytes. */
fl_size fl_annotation_size(fl_bytes stored);

/* Replaces each label L by labels[L], in what fl_annotation_encode gave. */
void fl_annotation_relabel(uint8_t *stored, size_t size, const int64_t *labels);
