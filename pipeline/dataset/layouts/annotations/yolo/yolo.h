/* YOLO datasets, as Ultralytics, Darknet, Roboflow and CVAT lay them out.
 *
 *     yolo_config.c   data.yaml, or obj.data and obj.names
 *     yolo_files.c    where the images and their label files are
 *     yolo_rows.c     one label file
 *     yolo.c          makes samples of them
 *
 * - The classes come from the configuration alone, so every subset has the same labels.
 * - An image has all the objects of its label file, or it is left out. */
#pragma once

#include "pipeline/dataset/layouts/annotations/annotator.h"

/* See formats.c. */
bool fl_yolo_recognise(const fl_source_opts *opts, fl_bytes start);
fl_status fl_yolo_list(fl_annotator *annotator, const fl_log *log, fl_error *err);
