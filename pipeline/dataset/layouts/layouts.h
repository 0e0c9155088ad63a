/* Layouts are the top layer of a dataset. A layout decides which samples a source has, in which
 * order, and with which labels and columns. It sees the source only through storage and containers.
 *
 *     tree.c         a folder for each class, a flat folder, or a glob of images in either
 *     lists/         a text file with a row for each sample
 *     shards/        tar files: WebDataset, or a class tree within them
 *     tables/        Parquet, Arrow, JSON Lines and data in memory
 *     annotations/   images with objects: COCO, YOLO and Pascal VOC
 *     zip_source.c   lets trees, lists and JSON Lines read within zip files
 *
 * - What release 0.1.0 read correctly keeps its samples, their order and their labels.
 * - The result does not depend on the order in which storage gives entries, nor on threads.
 * - Whatever is left out is counted and logged, and what could give a wrong label is refused. */
#pragma once

#include "pipeline/dataset/listing/builder.h"

typedef enum {
    FL_PATH_FOLDER,
    FL_PATH_TEXT,
    FL_PATH_SHARDS,
    FL_PATH_LISTING,
    FL_PATH_ZIP,
    FL_PATH_TABLE,
    FL_PATH_ANNOTATIONS
} fl_path_kind;

/* Finds what `source.path` names, by `source.format` or else by its first bytes. */
fl_status fl_layouts_recognise(const fl_source_opts *opts, fl_path_kind *kind, fl_error *err);

/* The same, and sets `table` to the format of a table or of annotations, or else FL_SOURCE_AUTO. */
fl_status fl_layouts_recognise_format(const fl_source_opts *opts, fl_path_kind *kind,
                                      fl_source_format *table, fl_error *err);

/* Fills a builder that has nothing but its options and that format, with at least one sample.
 * `kind` is any but FL_PATH_LISTING. Call fl_builder_free even if this fails. */
fl_status fl_layouts_list(fl_builder *builder, fl_path_kind kind, const fl_log *log, fl_error *err);

/* The layouts themselves, among which that chooses. */

/* In the order of torchvision's ImageFolder. */
fl_status fl_tree_list(fl_builder *builder, const fl_log *log, fl_error *err);

/* In the order of the list's rows. */
fl_status fl_list_read(fl_builder *builder, const fl_log *log, fl_error *err);

/* `source.path` is a shard, a glob or a {000..146} range. */
fl_status fl_shards_list(fl_builder *builder, const fl_log *log, fl_error *err);

/* In the order of the table's rows. The builder has the table's format. */
fl_status fl_table_list(fl_builder *builder, const fl_log *log, fl_error *err);
