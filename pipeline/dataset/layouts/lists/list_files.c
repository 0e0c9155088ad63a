/* The files that a label list's cells name. */
#include <string.h>

#include "pipeline/dataset/layouts/lists/list_head.h"
#include "pipeline/storage/names.h"

/* Enough that a few missing files do not change how a list's absolute paths are read. */
enum { ABSOLUTE_PATHS_TRIED = 32 };

/* Looking for every file would take minutes; a few show a wrong root or pattern. */
enum { FILES_LOOKED_FOR = 8 };

fl_status fl_list_sample_name(const fl_source_opts *opts, const char *cell, char name[PATH_MAX],
                              fl_error *err)
{
    static const char slot[] = "{id}";
    size_t used = 0;
    for (const char *rest = opts->pattern ? opts->pattern : slot; *rest;) {
        bool is_slot = strncmp(rest, slot, strlen(slot)) == 0;
        size_t length = is_slot ? strlen(cell) : 1;
        if (used + length >= PATH_MAX)
            return fl_fail(err, FL_ERR_VALUE, "the path is over %d bytes long", PATH_MAX - 1);
        memcpy(name + used, is_slot ? cell : rest, length);
        used += length;
        rest += is_slot ? strlen(slot) : 1;
    }
    name[used] = '\0';
    fl_name_use_slashes(name);
    return FL_OK;
}

static fl_status look_under(const fl_builder *builder, const char *root, const char *name,
                            bool *exists, fl_error *err)
{
    char path[PATH_MAX];
    fl_object_info info;
    *exists = false;
    if (!fl_name_join(root, name, path, sizeof path))
        return FL_OK;
    fl_status status = fl_storage_describe(builder->opts->storage, path, &info, err);
    *exists = status == FL_OK && info.kind == FL_OBJECT_FILE;
    return status == FL_ERR_IO ? fl_error_context(err, "cannot look at %s", path) : FL_OK;
}

fl_status fl_list_look_for(const fl_builder *builder, const char *name, bool *exists, fl_error *err)
{
    return look_under(builder, builder->root, name, exists, err);
}

fl_status fl_list_look_for_cell(const fl_builder *builder, const fl_csv_row *row, int column,
                                bool *exists, fl_error *err)
{
    char name[PATH_MAX];
    *exists = false;
    if (column >= row->cells.count || !*row->cells.at[column] ||
        fl_list_sample_name(builder->opts, row->cells.at[column], name, &(fl_error){0}) != FL_OK)
        return FL_OK;
    return fl_list_look_for(builder, name, exists, err);
}

static const char *next_name(const fl_column_builder *column, const char *name)
{
    const char *start = (const char *)column->texts.data;
    size_t offset = name ? (size_t)(name - start) + strlen(name) + 1 : 0;
    return offset < column->texts.size ? start + offset : NULL;
}

/* Gives one of the column's absolute paths that exists under the root, or NULL if there is none or
 * some exist as they are written. */
static fl_status find_rooted_path(const fl_builder *builder, const fl_column_builder *column,
                                  const char *root, const char **found, fl_error *err)
{
    size_t count = 0, seen = 0;
    for (const char *name = NULL; (name = next_name(column, name));)
        count += *name == '/';
    *found = NULL;
    for (const char *name = NULL; count > 0 && (name = next_name(column, name));) {
        if (*name != '/' || seen++ % (count / ABSOLUTE_PATHS_TRIED + 1) != 0)
            continue;
        bool exists;
        FL_TRY(look_under(builder, "", name, &exists, err));
        if (exists) {
            *found = NULL;
            break;
        }
        if (!*found)
            FL_TRY(look_under(builder, root, name + strspn(name, "/"), &exists, err));
        if (exists)
            *found = name;
    }
    return FL_OK;
}

static void remove_leading_slashes(fl_column_builder *column)
{
    char *texts = (char *)column->texts.data;
    uint64_t *ends = (uint64_t *)column->ends.data, start = 0, used = 0;
    for (size_t i = 0; i < column->ends.size / sizeof *ends; i++) {
        while (start < ends[i] && texts[start] == '/')
            start++;
        memmove(texts + used, texts + start, ends[i] - start);
        used += ends[i] - start;
        start = ends[i];
        ends[i] = used;
    }
    column->texts.size = used;
}

static fl_status root_column(fl_builder *builder, fl_column_builder *column, const char *root,
                             const fl_log *log, fl_error *err)
{
    const char *example;
    FL_TRY(find_rooted_path(builder, column, root, &example, err));
    if (!example)
        return FL_OK;
    fl_log_line(log, "%s: absolute paths such as %s exist only under %s, and are taken from there",
                builder->opts->path, example, *root ? root : "the list's folder");
    remove_leading_slashes(column);
    builder->correction = "release 0.1.0 did not look for absolute paths under source.root";
    return FL_OK;
}

static void warn_if_files_are_elsewhere(const fl_builder *builder, const fl_log *log)
{
    size_t size = fl_builder_size(builder), count = FL_MIN(size, FILES_LOOKED_FOR);
    for (size_t i = 0; i < count; i++) {
        const char *name = fl_builder_name(builder, i * size / count);
        bool exists;
        if (fl_list_look_for(builder, name, &exists, &(fl_error){0}) != FL_OK || exists)
            return; /* failing storage is reported when the file is read */
    }
    char path[PATH_MAX];
    fl_name_join(builder->root, fl_builder_name(builder, 0), path, sizeof path);
    fl_log_line(log,
                "%s: none of the files looked for exists, such as %s; see source.root, "
                "source.pattern and source.columns",
                builder->opts->path, path);
}

fl_status fl_list_find_files(fl_builder *builder, const fl_log *log, fl_error *err)
{
    FL_TRY(root_column(builder, &builder->images, builder->root, log, err));
    if (builder->masks.extents.size == 0)
        FL_TRY(root_column(builder, &builder->masks, fl_builder_mask_root(builder), log, err));
    warn_if_files_are_elsewhere(builder, log);
    return FL_OK;
}
