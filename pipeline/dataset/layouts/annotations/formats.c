#include "pipeline/dataset/layouts/annotations/formats.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/coco/coco.h"
#include "pipeline/dataset/layouts/annotations/voc/voc.h"
#include "pipeline/dataset/layouts/annotations/voc/voc_files.h"
#include "pipeline/dataset/layouts/annotations/yolo/yolo.h"
#include "pipeline/dataset/layouts/annotations/yolo/yolo_files.h"

typedef struct {
    fl_source_format format;
    /* Whether a file is of this format, though source.format does not say so; may be NULL. */
    bool (*recognise)(const fl_source_opts *opts, fl_bytes start);
    /* Sets the builder's root and adds the images. The caller starts and finishes the annotator. */
    fl_status (*list)(fl_annotator *annotator, const fl_log *log, fl_error *err);
} annotation_layout;

static const annotation_layout layouts[] = {
    {FL_SOURCE_COCO, fl_coco_recognise, fl_coco_list},
    {FL_SOURCE_YOLO, fl_yolo_recognise, fl_yolo_list},
    {FL_SOURCE_VOC, NULL, fl_voc_list},
};

fl_source_format fl_annotations_recognise_file(const fl_source_opts *opts, fl_bytes start)
{
    for (const annotation_layout *layout = layouts; layout < layouts + FL_COUNT(layouts); layout++)
        if (opts->format == layout->format ||
            (opts->format == FL_SOURCE_AUTO && layout->recognise && layout->recognise(opts, start)))
            return layout->format;
    return FL_SOURCE_AUTO;
}

/* An option that the source would ignore is more likely a misunderstanding. */
static fl_status refuse_label_options(const fl_source_opts *opts, fl_error *err)
{
    const char *name = opts->columns.count > 0              ? "columns"
                       : opts->label_type != FL_LABELS_AUTO ? "label_type"
                       : opts->label_from != FL_FROM_AUTO && opts->label_from != FL_FROM_NOWHERE
                           ? "label_from"
                       : opts->tag_separator ? "tag_separator"
                       : opts->blank_label   ? "blank_label"
                       : opts->pattern       ? "pattern"
                       : opts->delimiter     ? "delimiter"
                       : opts->skip_rows > 0 ? "skip_rows"
                       : opts->mask_column   ? "mask_column"
                                             : NULL;
    if (name)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.%s is for label lists, but source.path names annotations", name);
    return FL_OK;
}

fl_status fl_annotations_list(fl_builder *builder, const fl_log *log, fl_error *err)
{
    assert(fl_format_has_annotations(builder->format));
    const annotation_layout *layout = layouts;
    while (layout->format != builder->format)
        layout++;
    FL_TRY(refuse_label_options(builder->opts, err));
    fl_annotator annotator = {0};
    fl_status status = fl_annotator_start(&annotator, builder, err);
    if (status == FL_OK)
        status = layout->list(&annotator, log, err);
    if (status == FL_OK)
        status = fl_annotator_finish(&annotator, log, err);
    fl_annotator_free(&annotator);
    return status;
}

void fl_annotations_warn_of_tree(const fl_builder *builder, const fl_log *log)
{
    const fl_source_opts *opts = builder->opts;
    if (opts->format != FL_SOURCE_AUTO || opts->label_from != FL_FROM_AUTO)
        return;
    const char *format = fl_voc_is_dataset_folder(opts->storage, opts->path)    ? "voc"
                         : fl_yolo_is_dataset_folder(opts->storage, opts->path) ? "yolo"
                                                                                : NULL;
    if (format)
        fl_log_warning(log,
                       "%s: the labels are the folders' names, and the boxes are not read; set "
                       "source.format to %s to read them, or to tree to keep these labels",
                       opts->path, format);
}

static fl_status check_options_of_formats(const fl_builder *builder, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    if (opts->one_based_corners && builder->format != FL_SOURCE_VOC)
        return fl_fail(err, FL_ERR_VALUE, "source.one_based_corners is for source.format: voc");
    if (opts->box_format == FL_BOXES_NONE &&
        (opts->box_columns.count > 0 || opts->box_coordinates != FL_BOXES_UNSTATED))
        return fl_fail(err, FL_ERR_VALUE,
                       "a table's boxes need source.box_format too: xywh, xyxy or cxcywh");
    if (opts->box_format != FL_BOXES_NONE &&
        (fl_format_has_annotations(builder->format) || !builder->annotation_column.is_inline))
        return fl_fail(err, FL_ERR_VALUE,
                       "source.box_format says how a table writes its boxes, but this source is no "
                       "table; batch.box_format says how they are delivered");
    return FL_OK;
}

/* Whether a word of the file's or its folder's name is the subset's, as in instances_val2017.json
 * and valid/_annotations.coco.json. */
static bool names_subset(const char *path, const char *subset)
{
    const char *at = path + strlen(path);
    for (int slashes = 0; at > path && (slashes += at[-1] == '/' && *at) < 2;)
        at--;
    bool is_val = fl_split_named(subset) == FL_SPLIT_VAL; /* which has several spellings */
    for (int length; *at; at += FL_MAX(length, 1)) {
        for (length = 0; isalpha((unsigned char)at[length]);)
            length++;
        char word[64];
        snprintf(word, sizeof word, "%.*s", length, at);
        if (strcasecmp(word, subset) == 0 || (is_val && fl_split_named(word) == FL_SPLIT_VAL))
            return true;
    }
    return false;
}

/* It cannot be refused, since the presets for evaluation set it for every format. */
static void warn_of_subset(const fl_builder *builder, const fl_log *log)
{
    const fl_source_opts *opts = builder->opts;
    if (opts->subset && builder->format != FL_SOURCE_YOLO && builder->format != FL_SOURCE_VOC &&
        strcmp(opts->subset, "all") != 0 && !names_subset(opts->path, opts->subset))
        fl_log_warning(log,
                       "%s: source.subset is '%.40s', but all the images are read, since only YOLO "
                       "and Pascal VOC have subsets; set it to all if that is meant, or choose "
                       "images with source.where or source.split",
                       opts->path, opts->subset);
}

fl_status fl_annotations_check_options(const fl_builder *builder, const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    FL_TRY(check_options_of_formats(builder, err));
    const char *name = opts->keep_crowds                             ? "keep_crowds"
                       : opts->drop_difficult                        ? "drop_difficult"
                       : opts->drop_empty                            ? "drop_empty"
                       : opts->subset                                ? "subset"
                       : opts->min_keypoints > 0                     ? "min_keypoints"
                       : opts->flip_order.count > 0                  ? "flip_order"
                       : opts->object_order != FL_OBJECTS_AS_IN_FILE ? "object_order"
                                                                     : NULL;
    if (name && !builder->annotation_column.is_inline)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.%s is for annotated objects, but this source has none; name a COCO "
                       "file or a data.yaml, set source.format to coco, yolo or voc, or for a "
                       "table set source.box_format",
                       name);
    warn_of_subset(builder, log);
    return FL_OK;
}
