/* The objects of one image, which follow its plan while the stages draw it.
 *
 *     attach    before the first stage: reads the annotation, and puts it on the plan's source
 *     follow    for each op, by its class's map of points, in double precision and before fusing
 *     read      by stages that ask for the current boxes, and at the end by the fields
 *
 * Between ops, every box lies inside the image and is not empty, and every labelled keypoint lies
 * inside the image. An object whose box becomes empty is removed with all that belongs to it.
 *
 * Masks are not moved op by op. Each object has an origin, which sums up the ops so far and knows
 * what they have cut off, and a mask is drawn from that only when somebody asks for it. So which
 * objects there are never depends on whether masks are wanted.
 *
 * All of it lies in the plan's arena. */
#pragma once

#include "stages/decode/orientation.h"
#include "stages/objects/object_options.h"
#include "stages/objects/run_mask.h"
#include "stages/plan/plan.h"

/* The end of a message. */
#define FL_NO_FLIP_ORDER                                                                        \
    "the dataset does not say which keypoints are left and which right; set source.flip_order " \
    "to the position that each takes in a mirror"

typedef struct fl_instance_origin fl_instance_origin;

/* One object. */
typedef struct {
    int64_t label;
    fl_box box;
    bool is_crowd;
    double uncut_area;      /* that the box would have, had the ops only scaled it */
    fl_keypoint *keypoints; /* as many as the format says; an unlabelled one is all zeros */

    fl_instance_origin *origin;
    int index; /* among its origin's objects */
} fl_instance;

struct fl_objects {
    const fl_annotation_format *format;
    const fl_object_opts *opts;
    fl_arena *arena;

    int64_t image_id; /* of the plan's own image, and not of a partner */
    fl_bytes text_id;

    fl_size size; /* of the image so far */
    int count;
    fl_instance *at;
    fl_instance_origin *origins; /* a list */
};

/* An image's annotation, and what decides where it lies on the plan's source. */
typedef struct {
    fl_bytes stored; /* as fl_annotation_encode wrote it */
    const fl_annotation_format *format;
    const fl_object_opts *opts;
    fl_orientation orientation; /* that the file's EXIF gives */
    bool is_turned_upright;     /* whether the decoder applies that */
} fl_annotated_image;

/* Gives a plan that was just started its objects. What `image` points to must last as long as they
 * do. If the file and its annotation disagree, and no option decides, that is FL_ERR_BAD_SAMPLE. */
fl_status fl_objects_attach(fl_plan *plan, const fl_annotated_image *image, fl_error *err);

/* In placement.c: the map from the annotation's coordinates to those of the plan's source. */
fl_status fl_annotation_place(const fl_annotation *annotation, const fl_annotated_image *image,
                              fl_size source, fl_transform *map, fl_error *err);

/* fl_plan_add calls this. */
fl_status fl_objects_follow(fl_objects *objects, const fl_op *op, fl_error *err);

/* Moves the objects into an image of that size, and cuts off what lies outside it. */
fl_status fl_objects_move(fl_objects *objects, fl_transform map, fl_size size, fl_error *err);

/* Appends the objects of `other`, which are in an image of the same size. Their plan's arena must
 * last as long, and `other` is left empty. From here on, `uncut_area` starts from today's boxes. */
fl_status fl_objects_join(fl_objects *objects, fl_objects *other, fl_error *err);

/* Removes the objects whose box a stage has made empty, and keeps the order of the others. */
void fl_objects_remove_empty(fl_objects *objects);

/* Draws the object's mask as it is now. The result may lie in `arena`. */
fl_status fl_instance_mask(fl_objects *objects, const fl_instance *object, fl_arena *arena,
                           fl_run_mask *mask, fl_error *err);

/* Whether it was annotated with one, of which nothing need be left. */
fl_status fl_instance_has_mask(fl_objects *objects, const fl_instance *object, bool *has_mask,
                               fl_error *err);

/* Gives the object a copy of this mask from now on. */
fl_status fl_instance_replace_mask(fl_objects *objects, fl_instance *object, fl_run_mask mask,
                                   fl_error *err);
