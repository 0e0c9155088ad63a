/* The file that describes a YOLO dataset: Ultralytics' data.yaml, or Darknet's obj.data. */
#pragma once

#include "kernels/base/arena.h"
#include "kernels/base/buffer.h"
#include "stages/option.h"

enum { FL_YOLO_TRAIN, FL_YOLO_VAL, FL_YOLO_TEST, FL_YOLO_SUBSET_COUNT };

/* By subset, ending in NULL. */
extern const char *const fl_yolo_subset_names[];

enum { FL_MAX_YOLO_CLASSES = 1 << 20 };

/* Paths are as the file has them, but with forward slashes. */
typedef struct {
    const char *path;                       /* or NULL */
    fl_texts subsets[FL_YOLO_SUBSET_COUNT]; /* folders of images, and text files of their paths */
    const char *names_file;                 /* of obj.data; otherwise NULL */
    int stated_class_count;                 /* or 0 */
    fl_texts names;
    const int64_t *ids; /* for each name the number by which rows give it, ascending */
    int keypoint_count;
    int keypoint_width;    /* 2, or 3 with a visibility */
    const int *flip_order; /* or NULL */
} fl_yolo_config;

/* The results lie in `arena`. Messages give the line, and those of YAML also `name`. */
fl_status fl_yolo_config_parse_yaml(fl_bytes text, const char *name, fl_arena *arena,
                                    fl_yolo_config *config, fl_error *err);
fl_status fl_yolo_config_parse_darknet(fl_bytes text, fl_arena *arena, fl_yolo_config *config,
                                       fl_error *err);

/* Completes Darknet's with the text of its `names_file`. */
fl_status fl_yolo_config_parse_names(fl_bytes text, fl_arena *arena, fl_yolo_config *config,
                                     fl_error *err);
