/* What a recipe says about objects. */
#pragma once

#include "stages/option.h"

enum { FL_ANNOTATED_UPRIGHT, FL_ANNOTATED_STORED };
enum { FL_OTHER_SIZE_SCALE, FL_OTHER_SIZE_KEEP };

/* The section `objects`. */
typedef struct {
    int orientation; /* FL_ANNOTATED_..., or -1 */
    int other_size;  /* FL_OTHER_SIZE_..., or -1 */
    enum { FL_BOXES_FROM_CORNERS, FL_BOXES_FROM_POLYGONS } boxes_from;
} fl_object_opts;

extern const fl_option fl_object_options[];

/* These two are options of `batch`. */
typedef enum { FL_BOX_XYXY, FL_BOX_XYWH, FL_BOX_CXCYWH } fl_box_format;
typedef enum { FL_IN_PIXELS, FL_IN_SHARES, FL_IN_PADDED_SHARES } fl_coordinate_unit;
