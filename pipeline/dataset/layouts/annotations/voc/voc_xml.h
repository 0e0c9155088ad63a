/* One image's annotation in Pascal VOC's XML. */
#pragma once

#include "stages/objects/annotation.h"

typedef struct {
    const char *name;
    fl_box box; /* the file's numbers, unchanged */
    bool is_difficult;
    int line; /* where its element starts */
} fl_voc_object;

typedef struct {
    const char *image_name; /* without its folder, or NULL */
    fl_size size;           /* or {0, 0} */
    int count;
    const fl_voc_object *objects; /* without their parts */
} fl_voc_file;

/* The result lies in `arena`. One wrong object fails the whole file with FL_ERR_VALUE, and the
 * message gives the line. */
fl_status fl_voc_parse(fl_bytes xml, fl_arena *arena, fl_voc_file *file, fl_error *err);
