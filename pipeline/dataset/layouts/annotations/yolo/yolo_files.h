/* Finds a YOLO dataset's files. Its configuration was mostly written on another machine, so paths
 * that lead nowhere are looked for beside it, and the log says so. */
#pragma once

#include "pipeline/dataset/layouts/annotations/label_files.h"
#include "pipeline/dataset/layouts/annotations/yolo/yolo_config.h"

/* Starts zeroed but for the first two. */
typedef struct {
    fl_builder *builder;
    const fl_log *log;
    const char *folder; /* of the configuration */
    fl_yolo_config config;
    fl_paths images;
    fl_paths labels; /* where each image's would be */
    /* All text files in the labels' folders, as far as those hold nothing else and can be listed.
     */
    fl_paths listed_labels;
    fl_arena arena;
} fl_yolo_files;

/* Whether the name is that of a configuration. */
bool fl_yolo_names_config(const char *path);

/* Whether the folder has a configuration of a usual name, and labels to go with it. */
bool fl_yolo_is_dataset_folder(const fl_storage *storage, const char *folder);

/* Reads the configuration that `source.path` names, or that lies in that folder. */
fl_status fl_yolo_files_read_config(fl_yolo_files *files, fl_error *err);

/* Adds the images of a subset that the configuration has, and their labels. */
fl_status fl_yolo_files_find(fl_yolo_files *files, int subset, fl_error *err);

void fl_yolo_files_free(fl_yolo_files *files);
