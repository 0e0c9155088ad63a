#include "pipeline/dataset/layouts/layouts.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/containers/tar.h"
#include "pipeline/dataset/containers/zip/zip.h"
#include "pipeline/dataset/layouts/classes.h"
#include "pipeline/dataset/layouts/zip_source.h"
#include "pipeline/storage/names.h"

static fl_status recognise_file(const fl_source_opts *opts, fl_path_kind *kind, fl_error *err)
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
    bool is_tar;
    FL_TRY(fl_tar_recognise(opts->path, start, &is_tar, err));
    is_tar = opts->format == FL_SOURCE_AUTO ? is_tar : opts->format != FL_SOURCE_LIST;
    *kind = is_tar ? FL_PATH_SHARDS : FL_PATH_TEXT;
    return FL_OK;
}

fl_status fl_layouts_recognise(const fl_source_opts *opts, fl_path_kind *kind, fl_error *err)
{
    bool is_one_file = opts->format == FL_SOURCE_LIST || opts->format == FL_SOURCE_LISTING;
    bool is_in_zip;
    FL_TRY(fl_zip_is_on_path(opts->storage, opts->path, &is_in_zip, err));
    *kind = FL_PATH_ZIP;
    if (is_in_zip)
        return FL_OK;
    fl_object_info info;
    if (fl_storage_describe(opts->storage, opts->path, &info, err) != FL_OK) {
        *kind = FL_PATH_SHARDS;
        return !is_one_file && strpbrk(opts->path, "*?[{") ? FL_OK : err->status;
    }
    *kind = info.kind == FL_OBJECT_FOLDER ? FL_PATH_FOLDER : FL_PATH_LISTING;
    if (*kind != FL_PATH_FOLDER)
        return opts->format == FL_SOURCE_LISTING ? FL_OK : recognise_file(opts, kind, err);
    if (is_one_file || opts->format == FL_SOURCE_WEBDATASET)
        return fl_fail(err, FL_ERR_VALUE, "source.format asks for %s, but this is a folder",
                       is_one_file ? "a file" : "shards, such as FOLDER/*.tar");
    return FL_OK;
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

static int compare_places(const void *a, const void *b)
{
    return strcmp(fl_name_within_folder(*(const char *const *)a),
                  fl_name_within_folder(*(const char *const *)b));
}

/* source.masks finds a mask by its image's name, so it cannot serve two images that have the same.
 * A list that names one file twice has only one image. */
static fl_status check_names_differ(const fl_builder *builder, fl_error *err)
{
    size_t count = fl_builder_size(builder);
    const char **names = malloc(count * sizeof *names);
    if (!names)
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        names[i] = fl_builder_name(builder, i);
    qsort(names, count, sizeof *names, compare_places);
    fl_status status = FL_OK;
    for (size_t i = 1; i < count && status == FL_OK; i++)
        if (compare_places(&names[i - 1], &names[i]) == 0 &&
            (fl_builder_container_count(builder) > 0 || strcmp(names[i - 1], names[i]) != 0))
            status = fl_fail(err, FL_ERR_VALUE,
                             "two images, %s and %s, would get the same mask from source.masks; "
                             "give each its own with source.mask_column",
                             names[i - 1], names[i]);
    free(names);
    return status;
}

/* Refuses mask options that the source cannot follow. */
static fl_status check_masks(const fl_builder *builder, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    bool has_named_masks = builder->masks.ends.size > 0;
    fl_object_info info;
    if (opts->mask_column && !has_named_masks)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.mask_column is for label lists and shards; for a folder, name the "
                       "masks' folder in source.masks");
    if (opts->masks && builder->masks.extents.size > 0)
        return fl_fail(err, FL_ERR_VALUE, "give shards either source.masks or source.mask_column");
    if (opts->masks && fl_storage_describe(opts->storage, opts->masks, &info, err) != FL_OK)
        return fl_error_context(err, "source.masks, %s, is not a folder", opts->masks);
    if (opts->masks && info.kind != FL_OBJECT_FOLDER)
        return fl_fail(err, FL_ERR_VALUE, "source.masks, %s, is not a folder", opts->masks);
    return opts->masks && !has_named_masks ? check_names_differ(builder, err) : FL_OK;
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
    if (!builder->met_tar)
        return FL_ERR_VALUE;
    return fl_error_append(err, "; to read the shards in a folder, name them as FOLDER/*.tar, and "
                                "unpack a tar of tars into a folder first");
}

static fl_status list_by_kind(fl_builder *builder, fl_path_kind kind, const fl_log *log,
                              fl_error *err)
{
    assert(kind != FL_PATH_LISTING && fl_builder_size(builder) == 0);
    builder->classes = builder->opts->classes;
    if (kind != FL_PATH_TEXT)
        FL_TRY(refuse_list_options(builder->opts, kind == FL_PATH_FOLDER, err));
    if (kind == FL_PATH_FOLDER)
        FL_TRY(fl_tree_list(builder, log, err));
    else if (kind == FL_PATH_TEXT)
        FL_TRY(fl_list_read(builder, log, err));
    else
        FL_TRY(fl_shards_list(builder, log, err));
    FL_TRY(note_empty_classes(builder, err));
    if (builder->opts->classes.count == 0)
        FL_TRY(note_twin_classes(builder, err));
    fl_builder_report(builder, log);
    if (builder->damaged_shards > 0 && builder->classes.count > builder->opts->classes.count)
        fl_log_line(log,
                    "%s: if a damaged shard held all of a class, the later classes' labels have "
                    "shifted; source.classes keeps them in place",
                    builder->opts->path);
    if (fl_builder_size(builder) == 0)
        return refuse_empty(builder, err);
    return check_masks(builder, err);
}

fl_status fl_layouts_list(fl_builder *builder, fl_path_kind kind, const fl_log *log, fl_error *err)
{
    return fl_zip_source_list(builder, kind, list_by_kind, log, err);
}
