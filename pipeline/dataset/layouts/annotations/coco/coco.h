/* COCO JSON, and the files of LVIS, Roboflow, CVAT and others that follow it.
 *
 *     coco_records.c  reads the records of images, categories and annotations
 *     coco_shapes.c   an annotation's box, mask and keypoints
 *     coco_fields.c   further keys of an image
 *     coco_join.c     joins the records by id
 *     coco_files.c    where the JSON file and the images lie
 *     coco.c          adds each image to the listing
 *
 * The three lists may come in any order, and an image's annotations may lie anywhere in theirs. So
 * each annotation is kept in its stored form, a fifth of its text, until the file has been read.
 * The samples are in the order of `images`. */
#pragma once

#include "pipeline/dataset/layouts/annotations/annotator.h"
#include "pipeline/dataset/layouts/annotations/json_records.h"

bool fl_coco_recognise(const fl_source_opts *opts, fl_bytes start);
fl_status fl_coco_list(fl_annotator *annotator, const fl_log *log, fl_error *err);

/* For this layout's own use */

typedef struct {
    fl_annotated_object object; /* without its label */
    fl_size mask_size;          /* of its run lengths */
    int keypoint_count;
    /* NULL, or what is wrong. With the first, the object is of no use; with the second, it lacks
     * some or all of its mask. */
    const char *problem, *mask_problem;
} fl_coco_shape;

/* The result points into `arena`, and can be encoded unless it has a `problem`. */
fl_status fl_coco_read_shape(const fl_json_value *record, fl_arena *arena, fl_coco_shape *shape,
                             fl_error *err);

/* False unless the value is a whole number from 1 up to the largest side of an image. */
bool fl_coco_read_side(const fl_json_value *value, int *side);

/* Gives the key of an image's record as a cell of the listing, in `arena`. Its data is NULL if it
 * is absent. */
fl_status fl_coco_read_field(const fl_json_value *image, const char *key, fl_arena *arena,
                             fl_bytes *value, fl_error *err);

/* Gives `source.path`, or the one JSON file in that folder. */
fl_status fl_coco_find_file(fl_builder *builder, const char **file, fl_error *err);

/* Gives the folder that the names start from: `source.root`, or one of the usual places near
 * `file`. It is NULL if none of these images is there. */
fl_status fl_coco_find_root(fl_builder *builder, const char *file, fl_texts names,
                            const char **root, fl_error *err);
