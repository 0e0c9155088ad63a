/* Pairs images with the masks of `source.masks`, by name. A mask has its image's name, with
 * `source.mask_suffix` in place of `source.image_suffix` or else of the extension. It lies at the
 * same place under the masks' folder, which may be the source itself.
 *
 * - A mask is never a sample.
 * - What a mask's pixels mean is no concern of a layout: see stages/decode/mask_labels.h. */
#pragma once

#include "pipeline/dataset/listing/builder.h"

/* Before the source is listed: finds whether the masks lie beside the images. `is_tree` is for a
 * folder or a glob of images. */
fl_status fl_masks_start(fl_builder *builder, bool is_tree, fl_error *err);

/* The length of the end of the name that a mask's or a partner's suffix replaces, or -1 if the name
 * lacks `source.image_suffix`, which may be given with or without the extension. */
ptrdiff_t fl_image_suffix_length(const fl_source_opts *opts, const char *name);

/* Whether the file lies among the images, but is a mask. */
bool fl_masks_is_mask(const fl_builder *builder, const char *name);

/* For a layout that finds its images by their extensions: whether this one is a sample. If it is
 * not, `omission` says why. */
bool fl_masks_is_sample(const fl_builder *builder, const char *name, fl_omission_kind *omission);

/* Writes the name of the image's mask. Refuses an image that lacks `source.image_suffix`. */
fl_status fl_masks_name_for(const fl_source_opts *opts, const char *image, char mask[PATH_MAX],
                            fl_error *err);

/* Fills the builder's column of masks with those names. */
fl_status fl_masks_name_all(fl_builder *builder, fl_error *err);

/* Ends the message that says that a source has no images, if the suffixes may be the cause. */
void fl_masks_explain_empty(const fl_builder *builder, fl_error *err);

/* After the source is listed: refuses options that it cannot follow, and names the masks that the
 * listing cannot derive. */
fl_status fl_masks_finish(fl_builder *builder, const fl_log *log, fl_error *err);
