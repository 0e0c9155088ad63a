/* Adds annotated images to a listing's builder. Every format goes through it, so that the `source`
 * options for annotations mean the same for all, and the same problems are found in all.
 *
 * A layout starts it, names the categories, adds the images and finishes it. A category may be
 * named at any time before its first object, because labels are assigned only at the end. One
 * thread at a time. */
#pragma once

#include "pipeline/dataset/layouts/classes.h"

/* Labels go by rising id. Without ids they go by name, and with text ids by the order of naming. */
typedef struct {
    const char *name;
    bool has_id;
    int64_t id;
    const char *text_id; /* NULL, or what stands in place of `id` */
} fl_category;

/* Where something stands, for messages. */
typedef struct {
    const char *file;
    const char *unit; /* such as "line", "row" or "id"; NULL for the whole file */
    int64_t number;
    const char *text; /* NULL, or what stands in place of `number` */
} fl_annotation_place;

typedef struct {
    /* Its label is its category's number. Any numbers are safe: an object whose box has one that is
     * no coordinate is left out, and so is such a polygon or keypoint. */
    fl_annotated_object object;
    bool is_difficult;
    fl_annotation_place place;
} fl_parsed_object;

typedef struct {
    const char *name; /* from the builder's root; NULL if the caller adds the sample itself */
    fl_annotation annotation; /* its `count` is that of the objects below, and its own are unused */
    const fl_parsed_object *objects;
} fl_parsed_image;

/* Starts zeroed. */
typedef struct {
    fl_builder *builder;
    fl_classes listed;    /* source.classes */
    fl_buffer categories; /* by number */
    fl_buffer examples[FL_PROBLEM_KIND_COUNT];
    int64_t crowds, difficult, unlisted, empty_images, few_keypoints; /* left out by the options */
    fl_buffer kept, encoded;                                          /* of the current image */
    fl_arena scratch;
} fl_annotator;

/* Call fl_annotator_free even if this fails. */
fl_status fl_annotator_start(fl_annotator *annotator, fl_builder *builder, fl_error *err);

/* Before the first image. It copies what it needs, and source.flip_order overrides the format's.
 * `keypoint_names` may be empty; without a flip order, one is sought in their "left" and "right".
 */
fl_status fl_annotator_set_format(fl_annotator *annotator, fl_annotation_format format,
                                  fl_texts keypoint_names, fl_error *err);

/* Copies the category. They are numbered from 0 as they come; no two may have the same id. */
fl_status fl_annotator_add_category(fl_annotator *annotator, fl_category category, int64_t *number,
                                    fl_error *err);

/* Applies the options, records empty and overhanging boxes, and adds the sample with FL_NO_LABEL.
 * Only if `is_kept` does the caller give the builder's other columns a value. */
fl_status fl_annotator_add_image(fl_annotator *annotator, const fl_parsed_image *image,
                                 bool *is_kept, fl_error *err);

/* Records a problem that the layout has found. The text says what is wrong, without the place. */
fl_status fl_annotator_report(fl_annotator *annotator, fl_problem_kind kind,
                              fl_annotation_place place, fl_error *err, const char *format, ...)
    FL_PRINTF(5);

/* For a layout that leaves images out: if it has added none, fails with the first one's problem. */
fl_status fl_annotator_refuse_if_all_wrong(const fl_annotator *annotator, fl_error *err);

/* Assigns the labels, sets the builder's classes, and logs what was left out or wrong. A layout
 * whose images have no objects to give, as with captions, may finish without having set a format.
 */
fl_status fl_annotator_finish(fl_annotator *annotator, const fl_log *log, fl_error *err);

void fl_annotator_free(fl_annotator *annotator);
