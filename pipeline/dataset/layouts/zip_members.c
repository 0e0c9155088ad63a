/* Turns columns of files that lie in zip files into columns of members. */
#include <string.h>

#include "pipeline/dataset/layouts/masks.h"
#include "pipeline/dataset/layouts/zip_source.h"
#include "pipeline/storage/names.h"

typedef struct {
    fl_builder *builder;
    fl_zip_storage *zips;
    fl_column_builder *column;
    const char *root; /* that its names start from */
    int32_t folder;   /* the container that stands for its loose files, or -1 */
} column_search;

static fl_status add_container(fl_builder *builder, const fl_container *container,
                               int32_t *position, fl_error *err)
{
    if (*position >= 0)
        return FL_OK;
    const char *path = fl_arena_text(&builder->arena, container->path, strlen(container->path));
    if (!path)
        return fl_fail_memory(err);
    *position = (int32_t)fl_builder_container_count(builder);
    FL_TRY(fl_buffer_append(&builder->containers, container, sizeof *container, err));
    fl_builder_container(builder, *position)->path = path;
    return FL_OK;
}

static fl_status add_extent(column_search *search, fl_extent extent, fl_error *err)
{
    return fl_buffer_append(&search->column->extents, &extent, sizeof extent, err);
}

static fl_status add_member(column_search *search, fl_mounted_zip *zip, const char *path,
                            fl_error *err)
{
    fl_zip_absence absence;
    const fl_zip_entry *entry =
        fl_zip_look_up(&zip->index, fl_zip_start_of(&zip->index, path), path, &absence);
    fl_extent extent = fl_zip_absent_extent(entry ? FL_ZIP_NOT_A_FILE : absence);
    bool is_file = entry && entry->kind == FL_ZIP_FILE;
    if (is_file && fl_zip_extent(entry, &extent, err) != FL_OK)
        return fl_error_context(err, "%.300s:%.300s", zip->container.path, path);
    if (is_file && entry->replaces_another)
        fl_builder_omit(search->builder, FL_OMIT_REPLACED, path);
    FL_TRY(add_container(search->builder, &zip->container, &zip->position, err));
    extent.container = zip->position;
    return add_extent(search, extent, err);
}

/* For names that all start from `folder` in one zip file. They stay as they are. */
static fl_status find_under_root(column_search *search, fl_mounted_zip *zip, const char *folder,
                                 fl_error *err)
{
    char path[PATH_MAX];
    uint32_t start = 0;
    for (size_t row = 0; row < fl_builder_size(search->builder); row++) {
        const char *name = fl_column_builder_text(search->column, row);
        if (!name) {
            FL_TRY(add_extent(search, (fl_extent){0}, err));
            continue;
        }
        FL_TRY(fl_name_path(folder, name, path, err));
        FL_TRY(add_member(search, zip, path, err));
        start = row == 0 ? fl_zip_start_of(&zip->index, path) : start;
    }
    /* A sample's path shows the wrapping folder, even if the source left it out. */
    char whole[PATH_MAX];
    FL_TRY(fl_name_path(fl_zip_entry_at(&zip->index, start)->name, folder, whole, err));
    FL_TRY(fl_name_path(whole, "", path, err));
    search->column->root = fl_arena_text(&search->builder->arena, path, strlen(path));
    return search->column->root ? FL_OK : fl_fail_memory(err);
}

/* Gives the zip file that the row's own path leads into, or NULL. `within` points into `path`. */
static fl_status find_zip_of(column_search *search, const char *name, char path[PATH_MAX],
                             fl_mounted_zip **zip, const char **within, fl_error *err)
{
    *zip = NULL;
    if (!name || !fl_name_join(search->root, name, path, PATH_MAX))
        return FL_OK;
    return fl_zip_storage_find(search->zips, path, zip, within, err);
}

/* For names that lead into any zip files, or into none. A member gets its name within its own. */
static fl_status find_each(column_search *search, const fl_column_builder *files, fl_error *err)
{
    const fl_container folder = {.type = &fl_container_folder, .path = search->root};
    for (size_t row = 0; row < fl_builder_size(search->builder); row++) {
        char path[PATH_MAX];
        const char *name = fl_column_builder_text(files, row), *within;
        fl_mounted_zip *zip;
        FL_TRY(find_zip_of(search, name, path, &zip, &within, err));
        FL_TRY(fl_column_builder_add(search->column, zip ? within : name, err));
        if (zip) {
            FL_TRY(add_member(search, zip, within, err));
            continue;
        }
        FL_TRY(add_container(search->builder, &folder, &search->folder, err));
        FL_TRY(add_extent(search, (fl_extent){.container = search->folder}, err));
    }
    return FL_OK;
}

static fl_status find_by_rows(column_search *search, fl_error *err)
{
    fl_builder *builder = search->builder;
    fl_column_builder *column = search->column, files = *column;
    fl_mounted_zip *zip = NULL;
    for (size_t row = 0; row < fl_builder_size(builder) && !zip; row++) {
        char path[PATH_MAX];
        FL_TRY(find_zip_of(search, fl_column_builder_text(column, row), path, &zip,
                           &(const char *){0}, err));
    }
    if (!zip)
        return FL_OK;
    column->texts = column->ends = (fl_buffer){0};
    column->root = "";
    fl_status status = find_each(search, &files, err);
    fl_buffer_free(&files.texts);
    fl_buffer_free(&files.ends);
    /* Two zip files may use the same names. */
    builder->covers_lengths |=
        column == &builder->images && fl_builder_container_count(builder) > 1;
    return status;
}

static bool has_absolute_name(const fl_column_builder *column, size_t rows)
{
    for (size_t row = 0; row < rows; row++) {
        const char *name = fl_column_builder_text(column, row);
        if (name && *name == '/')
            return true;
    }
    return false;
}

static fl_status find_members(fl_builder *builder, fl_zip_storage *zips, fl_column_builder *column,
                              const char *root, fl_error *err)
{
    if (column->is_inline || column->ends.size == 0 || column->extents.size > 0)
        return FL_OK;
    column_search search = {builder, zips, column, root, .folder = -1};
    fl_mounted_zip *zip;
    const char *folder;
    FL_TRY(fl_zip_storage_find(zips, root, &zip, &folder, err));
    if (zip && !has_absolute_name(column, fl_builder_size(builder)))
        return find_under_root(&search, zip, folder, err);
    if (zip || fl_zip_find_extension(fl_buffer_bytes(&column->texts)))
        return find_by_rows(&search, err);
    return FL_OK;
}

/* A listing derives the names of loose masks when they are read, but a member has to be found now.
 * The names are also needed before the images' own are changed. */
static fl_status name_masks(fl_builder *builder, fl_zip_storage *zips, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    if (!opts->masks || builder->masks.ends.size > 0)
        return FL_OK;
    fl_mounted_zip *zip;
    FL_TRY(fl_zip_storage_find(zips, fl_builder_mask_root(builder), &zip, &(const char *){0}, err));
    if (!zip && !fl_zip_find_extension(fl_buffer_bytes(&builder->images.texts)) &&
        !has_absolute_name(&builder->images, zips->zips ? fl_builder_size(builder) : 0))
        return FL_OK;
    builder->masks.suffix = opts->mask_suffix;
    return fl_masks_name_all(builder, err);
}

fl_status fl_zip_members_find(fl_builder *builder, fl_zip_storage *zips, const fl_log *log,
                              fl_error *err)
{
    const fl_omission *replaced = &builder->omissions[FL_OMIT_REPLACED];
    int64_t reported = replaced->count;
    FL_TRY(name_masks(builder, zips, err));
    FL_TRY(find_members(builder, zips, &builder->images, builder->root, err));
    FL_TRY(find_members(builder, zips, &builder->masks, fl_builder_mask_root(builder), err));
    for (fl_column_builder *c = builder->fields; c < builder->fields + builder->field_count; c++)
        FL_TRY(find_members(builder, zips, c, c->root ? c->root : builder->root, err));
    if (replaced->count > reported)
        fl_log_line(log,
                    "%s: members that replace an earlier one of the same name: %lld, such as %s",
                    zips->subject, (long long)(replaced->count - reported), replaced->example);
    return FL_OK;
}
