/* A YOLO label file. Each row is a class's number and then a box, a polygon, or a box and its
 * keypoints, all as shares of the image's sides. */
#pragma once

#include "pipeline/dataset/layouts/annotations/yolo/yolo_config.h"
#include "stages/objects/annotation.h"

typedef struct {
    int count;
    fl_annotated_object *objects; /* a label is a position in the configuration's names */
    int *lines;                   /* of each object, from 1 */
    int repeats;                  /* rows that were dropped for being the same as an earlier one */
} fl_yolo_rows;

/* The result lies in `arena`. One wrong row fails the whole file with FL_ERR_VALUE, since the image
 * would otherwise show an object that has no label. The message gives the line. */
fl_status fl_yolo_rows_parse(fl_bytes text, const fl_yolo_config *config, fl_arena *arena,
                             fl_yolo_rows *rows, fl_error *err);
