#include "pipeline/dataset/layouts/masks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/containers/zip/zip.h"
#include "pipeline/dataset/layouts/image_glob.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/url.h"

fl_status fl_masks_start(fl_builder *builder, bool is_tree, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    if (opts->image_suffix && opts->mask_column)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.mask_column names the masks, so source.image_suffix has no use");
    if (!opts->masks || opts->mask_column)
        return FL_OK;
    fl_object_info masks, source;
    const char *root = opts->path, *pattern = NULL;
    if (is_tree)
        FL_TRY(fl_image_glob_split(opts, &builder->arena, &root, &pattern, err));
    builder->has_masks_beside = strcmp(opts->masks, opts->path) == 0;
    if (builder->has_masks_beside && pattern)
        builder->mask_folder = root;
    if (builder->has_masks_beside)
        return FL_OK;
    if (fl_storage_describe(opts->storage, opts->masks, &masks, err) != FL_OK)
        return fl_error_context(err, "source.masks, %s, is not a folder", opts->masks);
    builder->masks_identity = masks.identity;
    fl_status status = fl_storage_describe(opts->storage, root, &source, err);
    builder->has_masks_beside = status == FL_OK && source.identity == masks.identity;
    /* A pattern of shards is no object, but failing storage must not turn masks into samples. */
    return status == FL_ERR_MISSING || status == FL_ERR_VALUE ? FL_OK : status;
}

/* Whether the first `length` bytes of the name end in the suffix. */
static bool ends_with(const char *name, size_t length, const char *suffix)
{
    size_t wanted = strlen(suffix);
    return length >= wanted && strncasecmp(name + length - wanted, suffix, wanted) == 0;
}

ptrdiff_t fl_image_suffix_length(const fl_source_opts *opts, const char *name)
{
    const char *suffix = opts->image_suffix ? opts->image_suffix : "";
    size_t length = strlen(name), stem = fl_name_stem_length(name);
    if (*suffix && ends_with(name, length, suffix))
        return (ptrdiff_t)strlen(suffix);
    return ends_with(name, stem, suffix) ? (ptrdiff_t)(length - stem + strlen(suffix)) : -1;
}

/* A name may end in both suffixes, as a_mask.png does in .png, and then the longer one decides. */
bool fl_masks_is_mask(const fl_builder *builder, const char *name)
{
    const fl_source_opts *opts = builder->opts;
    return builder->has_masks_beside && ends_with(name, strlen(name), opts->mask_suffix) &&
           fl_image_suffix_length(opts, name) <= (ptrdiff_t)strlen(opts->mask_suffix);
}

bool fl_masks_is_sample(const fl_builder *builder, const char *name, fl_omission_kind *omission)
{
    *omission = fl_masks_is_mask(builder, name) ? FL_OMIT_MASK : FL_OMIT_OTHER_SUFFIX;
    return *omission != FL_OMIT_MASK &&
           (!builder->opts->image_suffix || fl_image_suffix_length(builder->opts, name) >= 0);
}

fl_status fl_masks_name_for(const fl_source_opts *opts, const char *image, char mask[PATH_MAX],
                            fl_error *err)
{
    ptrdiff_t replaced = fl_image_suffix_length(opts, image);
    if (replaced < 0)
        return fl_fail(err, FL_ERR_VALUE, "%.400s does not end in source.image_suffix, '%s'", image,
                       opts->image_suffix);
    int kept = (int)(strlen(image) - replaced);
    if (snprintf(mask, PATH_MAX, "%.*s%s", kept, image, opts->mask_suffix) >= PATH_MAX)
        return fl_fail(err, FL_ERR_VALUE, "a mask's name is over %d bytes long: %.200s...",
                       PATH_MAX - 1, mask);
    return FL_OK;
}

void fl_masks_explain_empty(const fl_builder *builder, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    const fl_omission *omissions = builder->omissions;
    if (omissions[FL_OMIT_OTHER_SUFFIX].count > 0)
        fl_error_append(err, "; %s does not end in source.image_suffix, '%s'",
                        omissions[FL_OMIT_OTHER_SUFFIX].example, opts->image_suffix);
    else if (builder->has_masks_beside && omissions[FL_OMIT_NO_MASK].count > 0)
        fl_error_append(err,
                        " that have a mask; check source.mask_suffix, '%s', and "
                        "source.image_suffix",
                        opts->mask_suffix);
    else if (omissions[FL_OMIT_MASK].count > 0)
        fl_error_append(err,
                        "; every name ends in source.mask_suffix, '%s', so give the ending "
                        "that only the masks have, such as _mask.png",
                        opts->mask_suffix);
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

/* The query would become part of the mask's name, and take its secret to the masks' server. */
static fl_status check_names_lack_queries(const fl_builder *builder, fl_error *err)
{
    for (size_t i = 0; i < fl_builder_size(builder); i++) {
        const char *name = fl_builder_name(builder, i);
        if (fl_is_http_url(name) && strchr(name, '?'))
            return fl_fail(err, FL_ERR_VALUE,
                           "source.masks cannot name the mask of a URL with a query, as %.*s has; "
                           "give each image its own with source.mask_column",
                           (int)strcspn(name, "?"), name);
    }
    return FL_OK;
}

fl_status fl_masks_name_all(fl_builder *builder, fl_error *err)
{
    for (size_t i = 0; i < fl_builder_size(builder); i++) {
        char mask[PATH_MAX];
        const char *image = fl_name_within_folder(fl_builder_name(builder, i));
        FL_TRY(fl_masks_name_for(builder->opts, image, mask, err));
        FL_TRY(fl_column_builder_add(&builder->masks, mask, err));
    }
    return FL_OK;
}

/* For two paths that end in the same name. A link in another folder is somebody's choice, but a zip
 * file's top also stands for the folder that wraps it. Cuts the names off. */
static bool is_same_entry(const fl_storage *storage, char *path, char *other)
{
    if (!fl_source_is_same_object(storage, path, other))
        return false;
    size_t length = strlen(fl_name_base(path));
    path[strlen(path) - length] = other[strlen(other) - length] = '\0';
    return fl_zip_find_extension((fl_bytes){(const uint8_t *)other, strlen(other)}) ||
           fl_source_is_same_object(storage, *path ? path : ".", *other ? other : ".");
}

/* The rows of a list or a table are its samples, so a mask among them cannot be left out as it is
 * from a tree. Only a mask that has its image's name is looked for, and a few show the mistake. */
static fl_status check_masks_are_not_images(const fl_builder *builder, fl_error *err)
{
    enum { MASKS_LOOKED_FOR = 8 };
    if (builder->images.extents.size > 0)
        return FL_OK;
    for (size_t i = 0, looks = 0; i < fl_builder_size(builder) && looks < MASKS_LOOKED_FOR; i++) {
        char mask[PATH_MAX], image_path[PATH_MAX], mask_path[PATH_MAX];
        const char *image = fl_builder_name(builder, i);
        FL_TRY(fl_masks_name_for(builder->opts, fl_name_within_folder(image), mask, err));
        if (strcmp(fl_name_base(image), fl_name_base(mask)) != 0)
            continue;
        looks++;
        if (fl_name_join(builder->root, image, image_path, PATH_MAX) &&
            fl_name_join(fl_builder_mask_root(builder), mask, mask_path, PATH_MAX) &&
            is_same_entry(builder->opts->storage, image_path, mask_path))
            return fl_fail(err, FL_ERR_VALUE,
                           "%.400s would be its own mask; give source.mask_suffix the ending that "
                           "only the masks have, such as _mask.png",
                           image);
    }
    return FL_OK;
}

/* With the suffix .png, an image that happens to be a PNG passes for a mask. */
static void warn_of_spare_masks(const fl_builder *builder, const fl_log *log)
{
    int64_t masks = builder->omissions[FL_OMIT_MASK].count;
    if (masks > (int64_t)fl_builder_size(builder))
        fl_log_warning(log,
                       "%s: %lld files were taken for masks, but there are only %zu images; if "
                       "some of them are images, give source.mask_suffix an ending that only "
                       "masks have",
                       builder->opts->path, (long long)masks, fl_builder_size(builder));
}

fl_status fl_masks_finish(fl_builder *builder, const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    bool has_named_masks = builder->masks.ends.size > 0;
    if (opts->mask_column && !has_named_masks)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.mask_column is for label lists and shards; for a folder, name the "
                       "masks' folder in source.masks");
    if (builder->omissions[FL_OMIT_MASK].count + builder->omissions[FL_OMIT_MASK_FOLDER].count > 0)
        builder->correction = "release 0.1.0 took the masks among the images for samples";
    warn_of_spare_masks(builder, log);
    if (!opts->masks || (builder->has_masks_beside && has_named_masks))
        return FL_OK;
    if (builder->masks.extents.size > 0)
        return fl_fail(err, FL_ERR_VALUE, "give shards either source.masks or source.mask_column");
    fl_object_info info;
    if (fl_storage_describe(opts->storage, fl_builder_mask_root(builder), &info, err) != FL_OK)
        return fl_error_context(err, "source.masks, %s, is not a folder", opts->masks);
    if (info.kind != FL_OBJECT_FOLDER)
        return fl_fail(err, FL_ERR_VALUE, "source.masks, %s, is not a folder", opts->masks);
    if (has_named_masks)
        return FL_OK;
    FL_TRY(check_names_lack_queries(builder, err));
    FL_TRY(check_names_differ(builder, err));
    FL_TRY(check_masks_are_not_images(builder, err));
    return opts->image_suffix ? fl_masks_name_all(builder, err) : FL_OK;
}
