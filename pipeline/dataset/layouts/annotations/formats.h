/* The layouts whose images come with objects: boxes, and perhaps masks and keypoints.
 *
 *     formats.c      which format a path has, and the options that only these layouts take
 *     annotator.c    the options, labels and problems, for every format
 *     yolo/, voc/    the formats with a file for each image, through label_files.c
 *     coco/          COCO JSON, which json_records.c reads as a stream
 *     flip_order.c   which keypoints a flip swaps
 *
 * - A sample's label is FL_NO_LABEL. The dataset's classes are those of the objects.
 * - A folder is read as annotations only if source.format says so, since it may be a class tree.
 * - An object that cannot be used is left out with a warning, and is counted as a fault. */
#pragma once

#include "pipeline/dataset/layouts/annotations/annotator.h"

static inline bool fl_format_has_annotations(fl_source_format format)
{
    return format == FL_SOURCE_COCO || format == FL_SOURCE_YOLO || format == FL_SOURCE_VOC;
}

/* The format of the file that `source.path` names, which starts with those bytes, or FL_SOURCE_AUTO
 * if it holds no annotations. */
fl_source_format fl_annotations_recognise_file(const fl_source_opts *opts, fl_bytes start);

/* The builder has the format. */
fl_status fl_annotations_list(fl_builder *builder, const fl_log *log, fl_error *err);

/* For a folder that has been read as a class tree: warns if it looks like one of these. */
void fl_annotations_warn_of_tree(const fl_builder *builder, const fl_log *log);

/* After any source has been listed: refuses an option for annotations if it has none, and warns of
 * a subset that it cannot pick. */
fl_status fl_annotations_check_options(const fl_builder *builder, const fl_log *log, fl_error *err);
