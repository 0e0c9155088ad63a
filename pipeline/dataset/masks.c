#include "pipeline/dataset/masks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "pipeline/dataset/names.h"
#include "pipeline/support/file.h"

/* A mask's name follows its sample's, so a dataset without masks pays nothing for them. */
fl_status fl_listing_add_mask(fl_listing *listing, const char *name, const fl_extent *extent,
                              fl_error *err)
{
    listing->names_masks = true;
    FL_TRY(fl_buffer_append(&listing->names, name, strlen(name) + 1, err));
    return extent ? fl_buffer_append(&listing->mask_extents, extent, sizeof *extent, err) : FL_OK;
}

const char *fl_listing_mask_name(const fl_listing *listing, size_t index)
{
    return listing->names_masks ? strchr(fl_listing_name(listing, index), '\0') + 1 : "";
}

const fl_extent *fl_listing_mask_extent(const fl_listing *listing, size_t index)
{
    const fl_buffer *extents = &listing->mask_extents;
    return extents->size > 0 ? (const fl_extent *)extents->data + index : NULL;
}

/* The part of an image's name that places its mask. Only the file's own name does if the path would
 * lead out of the masks' folder. */
static const char *place_in_folder(const char *name)
{
    return *name == '/' || strstr(name, "../") ? fl_name_base(name) : name;
}

static void follow_folder_rule(const fl_source_opts *opts, const char *name, char *out, size_t size)
{
    name = place_in_folder(name);
    const char *dot = strrchr(fl_name_base(name), '.');
    int stem = (int)(dot ? dot - name : (ptrdiff_t)strlen(name));
    snprintf(out, size, "%s/%.*s%s", opts->masks, stem, name, opts->mask_suffix);
}

char *fl_listing_mask_path(const fl_listing *listing, size_t index, char *out, size_t out_size)
{
    const fl_source_opts *opts = listing->opts;
    const fl_extent *extent = fl_listing_mask_extent(listing, index);
    const char *name = fl_listing_mask_name(listing, index);
    if (extent)
        snprintf(out, out_size, "%s:%s", extent->shard->path, name);
    else if (listing->names_masks)
        fl_name_join(opts->masks ? opts->masks : listing->root, name, out, out_size);
    else
        follow_folder_rule(opts, fl_listing_name(listing, index), out, out_size);
    return out;
}

static int compare_places(const void *a, const void *b)
{
    return strcmp(place_in_folder(*(const char *const *)a),
                  place_in_folder(*(const char *const *)b));
}

/* The folder's rule goes by name, so it cannot serve two images that have the same. A list that
 * names one file twice has only one image. */
static fl_status check_names_differ(const fl_listing *listing, fl_error *err)
{
    size_t count = fl_listing_size(listing);
    const char **names = malloc(count * sizeof *names);
    if (!names)
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        names[i] = fl_listing_name(listing, i);
    qsort(names, count, sizeof *names, compare_places);
    fl_status status = FL_OK;
    for (size_t i = 1; i < count && status == FL_OK; i++)
        if (compare_places(&names[i - 1], &names[i]) == 0 &&
            (listing->shard_count > 0 || strcmp(names[i - 1], names[i]) != 0))
            status = fl_fail(err, FL_ERR_VALUE,
                             "two images, %s and %s, would get the same mask from source.masks; "
                             "give each its own with source.mask_column",
                             names[i - 1], names[i]);
    free(names);
    return status;
}

fl_status fl_listing_check_masks(const fl_listing *listing, fl_error *err)
{
    const fl_source_opts *opts = listing->opts;
    struct stat about;
    if (opts->mask_column && !listing->names_masks)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.mask_column is for label lists and shards; for a folder, name the "
                       "masks' folder in source.masks");
    if (opts->masks && listing->mask_extents.size > 0)
        return fl_fail(err, FL_ERR_VALUE, "give shards either source.masks or source.mask_column");
    if (opts->masks && stat(opts->masks, &about) != 0)
        return fl_fail_on_path(err, "source.masks, %s, is not a folder: %m", opts->masks);
    if (opts->masks && !S_ISDIR(about.st_mode))
        return fl_fail(err, FL_ERR_VALUE, "source.masks, %s, is not a folder", opts->masks);
    return opts->masks && !listing->names_masks ? check_names_differ(listing, err) : FL_OK;
}
