#include "pipeline/dataset/layouts/layouts.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/containers/tar.h"
#include "pipeline/dataset/containers/zip/zip.h"
#include "pipeline/dataset/layouts/annotations/formats.h"
#include "pipeline/dataset/layouts/classes.h"
#include "pipeline/dataset/layouts/image_glob.h"
#include "pipeline/dataset/layouts/masks.h"
#include "pipeline/dataset/layouts/pairs.h"
#include "pipeline/dataset/layouts/tables/table_files.h"
#include "pipeline/dataset/layouts/warnings.h"
#include "pipeline/dataset/layouts/zip_source.h"
#include "pipeline/storage/names.h"

static fl_status recognise_file(const fl_source_opts *opts, fl_path_kind *kind,
                                fl_source_format *table, fl_error *err)
{
    uint8_t block[FL_TAR_BLOCK];
    fl_bytes start = {block};
    fl_object file;
    FL_TRY(fl_storage_open(opts->storage, opts->path, &file, err));
    fl_status status = fl_object_read(file, 0, block, sizeof block, &start.size, err);
    fl_object_close(file);
    if (status != FL_OK)
        return fl_error_context(err, "not a file that can be read");
    *kind = FL_PATH_LISTING;
    if (fl_listing_has_magic(start))
        return FL_OK;
    *kind = FL_PATH_ZIP;
    if (fl_zip_recognise(opts->path, start))
        return FL_OK;
    *kind = FL_PATH_ANNOTATIONS;
    if ((*table = fl_annotations_recognise_file(opts, start)) != FL_SOURCE_AUTO)
        return FL_OK;
    *kind = FL_PATH_TABLE;
    if ((*table = fl_table_recognise_file(opts, start)) != FL_SOURCE_AUTO)
        return FL_OK;
    bool is_tar;
    FL_TRY(fl_tar_recognise(opts->path, start, &is_tar, err));
    is_tar = opts->format == FL_SOURCE_AUTO ? is_tar : opts->format != FL_SOURCE_LIST;
    *kind = is_tar ? FL_PATH_SHARDS : FL_PATH_TEXT;
    return FL_OK;
}

fl_status fl_layouts_recognise_format(const fl_source_opts *opts, fl_path_kind *kind,
                                      fl_source_format *table, fl_error *err)
{
    bool is_one_file = opts->format == FL_SOURCE_LIST || opts->format == FL_SOURCE_LISTING;
    bool is_in_zip;
    *table = FL_SOURCE_AUTO;
    FL_TRY(fl_zip_is_on_path(opts->storage, opts->path, &is_in_zip, err));
    *kind = FL_PATH_ZIP;
    if (is_in_zip)
        return FL_OK;
    fl_object_info info;
    if (fl_storage_describe(opts->storage, opts->path, &info, err) != FL_OK) {
        if (is_one_file || fl_format_has_annotations(opts->format) || !strpbrk(opts->path, "*?[{"))
            return err->status;
        *table = fl_table_recognise_pattern(opts);
        *kind = *table != FL_SOURCE_AUTO ? FL_PATH_TABLE
                : fl_is_image_glob(opts) ? FL_PATH_FOLDER
                                         : FL_PATH_SHARDS;
        return FL_OK;
    }
    *kind = info.kind == FL_OBJECT_FOLDER ? FL_PATH_FOLDER : FL_PATH_LISTING;
    if (*kind != FL_PATH_FOLDER)
        return opts->format == FL_SOURCE_LISTING ? FL_OK : recognise_file(opts, kind, table, err);
    if (is_one_file || opts->format == FL_SOURCE_WEBDATASET)
        return fl_fail(err, FL_ERR_VALUE, "source.format asks for %s, but this is a folder",
                       is_one_file ? "a file" : "shards, such as FOLDER/*.tar");
    if (fl_format_has_annotations(*table = opts->format))
        *kind = FL_PATH_ANNOTATIONS;
    else if ((*table = fl_table_recognise_folder(opts)) != FL_SOURCE_AUTO)
        *kind = FL_PATH_TABLE;
    return FL_OK;
}

fl_status fl_layouts_recognise(const fl_source_opts *opts, fl_path_kind *kind, fl_error *err)
{
    return fl_layouts_recognise_format(opts, kind, &(fl_source_format){0}, err);
}

static fl_status list_table(fl_builder *builder, const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    assert(builder->format != FL_SOURCE_AUTO);
    if (builder->format != FL_SOURCE_LIST && (opts->delimiter || opts->skip_rows > 0))
        return fl_fail(err, FL_ERR_VALUE,
                       "source.%s is for label lists, but source.path is a table",
                       opts->delimiter ? "delimiter" : "skip_rows");
    return fl_table_list(builder, log, err);
}

/* An option that the source would ignore is more likely a misunderstanding. */
static fl_status refuse_list_options(const fl_source_opts *opts, bool is_folder, fl_error *err)
{
    bool is_tree = is_folder || opts->format == FL_SOURCE_TREE;
    const struct {
        bool given;
        const char *name;
    } options[] = {
        {opts->root, "root"},
        {opts->pattern, "pattern"},
        {opts->delimiter, "delimiter"},
        {opts->skip_rows > 0, "skip_rows"},
        {is_tree && opts->columns.count > 0, "columns"},
        {is_tree && opts->label_type != FL_LABELS_AUTO, "label_type"},
        {is_tree && !is_folder && opts->mask_column, "mask_column"},
    };
    for (size_t i = 0; i < FL_COUNT(options); i++)
        if (options[i].given)
            return fl_fail(err, FL_ERR_VALUE, "source.%s is for label lists, but source.path is %s",
                           options[i].name,
                           is_folder ? "a folder"
                           : is_tree ? "a tree in tar files"
                                     : "tar shards");
    return FL_OK;
}

static fl_status note_empty_classes(fl_builder *builder, fl_error *err)
{
    if (builder->classes.count == 0 || builder->label_width > 0)
        return FL_OK;
    bool *is_used = calloc(builder->classes.count, sizeof *is_used), is_labelled = false;
    if (!is_used)
        return fl_fail_memory(err);
    for (size_t i = 0; i < fl_builder_size(builder); i++)
        if (fl_builder_labels(builder)[i] != FL_NO_LABEL)
            is_used[fl_builder_labels(builder)[i]] = is_labelled = true;
    for (int label = 0; is_labelled && label < builder->classes.count; label++)
        if (!is_used[label])
            fl_builder_omit(builder, FL_OMIT_EMPTY_CLASS, builder->classes.at[label]);
    free(is_used);
    return FL_OK;
}

static fl_status note_twin_classes(fl_builder *builder, fl_error *err)
{
    fl_classes plain_names = {0};
    fl_status status = FL_OK;
    for (int label = 0; label < builder->classes.count && status == FL_OK; label++) {
        int64_t twin = -1;
        status = fl_classes_meet_twin(&plain_names, builder->classes.at[label], &twin, err);
        if (twin >= 0)
            fl_builder_omit(builder, FL_OMIT_TWIN_CLASS, builder->classes.at[label]);
    }
    fl_classes_free(&plain_names);
    return status;
}

static fl_status refuse_empty(const fl_builder *builder, fl_error *err)
{
    fl_error_set(err, FL_ERR_VALUE, "no images found");
    fl_masks_explain_empty(builder, err);
    fl_pairs_explain_empty(builder, err);
    for (int kind = FL_OMIT_OTHER_FORMAT; kind <= FL_OMIT_OTHER_CASE; kind++)
        if (builder->omissions[kind].count > 0)
            fl_error_append(err, "; there are %s, such as %s", fl_omission_text(kind),
                            builder->omissions[kind].example);
    if (!builder->met_tar)
        return FL_ERR_VALUE;
    return fl_error_append(err, "; to read the shards in a folder, name them as FOLDER/*.tar, and "
                                "unpack a tar of tars into a folder first");
}

static void note_avif(fl_builder *builder)
{
    for (size_t i = 0; i < fl_builder_size(builder) && !builder->correction; i++)
        if (fl_name_has_extension(fl_builder_name(builder, i), "avif"))
            builder->correction = "release 0.1.0 left out AVIF files";
}

static fl_status list_by_kind(fl_builder *builder, fl_path_kind kind, const fl_log *log,
                              fl_error *err)
{
    assert(kind != FL_PATH_LISTING && fl_builder_size(builder) == 0);
    builder->classes = builder->opts->classes;
    FL_TRY(fl_masks_start(builder, kind == FL_PATH_FOLDER, err));
    if (kind == FL_PATH_FOLDER || kind == FL_PATH_SHARDS)
        FL_TRY(refuse_list_options(builder->opts, kind == FL_PATH_FOLDER, err));
    if (kind == FL_PATH_FOLDER)
        FL_TRY(fl_tree_list(builder, log, err));
    else if (kind == FL_PATH_TABLE)
        FL_TRY(list_table(builder, log, err));
    else if (kind == FL_PATH_ANNOTATIONS)
        FL_TRY(fl_annotations_list(builder, log, err));
    else if (kind == FL_PATH_TEXT)
        FL_TRY(fl_list_read(builder, log, err));
    else
        FL_TRY(fl_shards_list(builder, log, err));
    if (kind == FL_PATH_FOLDER || kind == FL_PATH_SHARDS)
        note_avif(builder);
    FL_TRY(fl_annotations_check_options(builder, log, err));
    FL_TRY(note_empty_classes(builder, err));
    /* A detector's recipe also serves to predict on plain images, so this is no failure. */
    bool keeps_ids = builder->opts->keep_class_ids && builder->annotation_column.is_inline;
    if (builder->opts->keep_class_ids && !keeps_ids && builder->classes.count > 1)
        fl_log_warning(
            log,
            "%s: source.keep_class_ids is for annotated objects, and this source has none; "
            "its labels are positions among its classes",
            builder->opts->path);
    if (builder->opts->classes.count == 0 && !keeps_ids)
        FL_TRY(note_twin_classes(builder, err));
    fl_builder_report(builder, log);
    if (builder->damaged_shards > 0 && builder->classes.count > builder->opts->classes.count)
        fl_log_line(log,
                    "%s: if a damaged shard held all of a class, the later classes' labels have "
                    "shifted; source.classes keeps them in place",
                    builder->opts->path);
    if (fl_builder_size(builder) == 0)
        return refuse_empty(builder, err);
    if (kind == FL_PATH_FOLDER) {
        fl_table_warn_of_tree(builder, log);
        fl_annotations_warn_of_tree(builder, log);
    }
    FL_TRY(fl_warn_of_mistakes(builder, log, err));
    return fl_masks_finish(builder, log, err);
}

static fl_status list_with_pairs(fl_builder *builder, fl_path_kind kind, const fl_log *log,
                                 fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    FL_TRY(fl_pairs_start(builder, kind, err));
    fl_status status = list_by_kind(builder, kind, log, err);
    builder->opts = opts;
    return status == FL_OK ? fl_pairs_finish(builder, kind, log, err) : status;
}

fl_status fl_layouts_list(fl_builder *builder, fl_path_kind kind, const fl_log *log, fl_error *err)
{
    return fl_zip_source_list(builder, kind, list_with_pairs, log, err);
}
