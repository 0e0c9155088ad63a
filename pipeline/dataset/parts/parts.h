/* `source.parts`: several datasets as one. Each part is opened as a dataset of its own, and the
 * samples that it keeps are copied into one listing, part after part. That listing is then shared,
 * saved, filtered and split like any other. Only names and places are copied, never an image.
 *
 *     parts.c               the columns, and the parts' shares of the draws
 *     united_labels.c       the labels
 *     united_annotations.c  the objects, if the parts are annotated
 *     record.c              what a saved listing knows of how its parts were made
 *
 * - A label means in the whole what it meant in its part, or else the parts are refused.
 * - The folder that a part's loose files start from becomes a container, so that the names, and
 * with them the fingerprint, do not depend on where the part lies.
 * - Weights apply when the listing is opened. It keeps them for recipes that name no parts. */
#pragma once

#include "pipeline/dataset/dataset.h"
#include "pipeline/dataset/layouts/layouts.h"

typedef struct fl_parts fl_parts;

/* As fl_layouts_recognise, for a source with parts. The kind is FL_PATH_LISTING exactly if the
 * source also has a path. */
fl_status fl_parts_recognise(const fl_source_opts *opts, fl_path_kind *kind, fl_error *err);

/* As fl_layouts_list. The builder points into `parts`, which the caller destroys also on failure.
 */
fl_status fl_parts_list(fl_builder *builder, const fl_log *log, fl_parts **parts, fl_error *err);

/* Completes a view of that builder. */
void fl_parts_describe(const fl_parts *parts, fl_listing *view);

/* As fl_dataset_image_size, from the part that gave the builder that row. */
bool fl_parts_image_size(const fl_parts *parts, int64_t row, fl_size *size);

void fl_parts_destroy(fl_parts **parts);

/* Finds where each part's samples lie in the dataset, and its share. `count` is 0 unless the parts
 * are mixed by weight. */
fl_status fl_parts_mix(const fl_dataset *dataset, const fl_source_opts *opts,
                       fl_mixed_part mixture[FL_MAX_PARTS], int *count, fl_error *err);

/* Refuses a recipe that has parts, if the saved listing was made from others. */
fl_status fl_parts_check_record(const fl_source_opts *opts, const fl_listing *listing,
                                fl_error *err);

/* For this folder's own use */

typedef struct {
    fl_source_opts opts; /* that it is opened with */
    fl_dataset *dataset;
} fl_open_part;

/* Gives the builder, whose samples are those of the parts and have no labels yet, its labels and
 * classes. */
fl_status fl_parts_unite_labels(const fl_open_part *parts, int count, fl_builder *builder,
                                const fl_log *log, fl_error *err);

/* In its place, if the parts are annotated; otherwise this leaves the builder as it is. */
fl_status fl_parts_unite_annotations(const fl_open_part *parts, int count, fl_builder *builder,
                                     const fl_log *log, fl_error *err);

/* Gives the builder the classes of all the parts, by name. For each part, `maps` gets the label in
 * the whole of each of its classes, or -1, in the builder's arena. */
fl_status fl_parts_unite_classes(const fl_open_part *parts, int count, fl_builder *builder,
                                 const int64_t **maps, fl_error *err);

/* Fills the `options` and the `choice` of `part`, in `arena`. */
fl_status fl_part_record(const fl_source_opts *opts, fl_arena *arena, fl_listing_part *part,
                         fl_error *err);
