#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/coco/coco.h"
#include "pipeline/dataset/layouts/annotations/label_files.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"
#include "pipeline/support/url.h"

/* Recognising the file */

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

/* JSON Lines is sometimes named .json too. Its first map fills exactly one line. */
bool fl_coco_recognise(const fl_source_opts *opts, fl_bytes start)
{
    static const char *const keys[] = {"images",   "annotations", "categories", "info",
                                       "licenses", "license",     "type"};
    char text[1024];
    *(char *)mempcpy(text, start.data, FL_MIN(start.size, sizeof text - 1)) = '\0';
    const char *first = skip_spaces(text + fl_text_mark_length(text, strlen(text)));
    const char *second = skip_spaces(first + (*first != '\0')), *line_end = strchr(first, '\n');
    bool is_named = fl_name_has_extension(opts->path, "json");
    /* These two only get a better message. */
    if (is_named && ((uint8_t)*first >= 0xfe || (*first == '[' && *second == '{')))
        return true;
    if (*first != '{' || *second != '"' || fl_name_has_extension(opts->path, "jsonl") ||
        fl_name_has_extension(opts->path, "ndjson"))
        return false;
    if (line_end && *skip_spaces(line_end))
        return *skip_spaces(line_end) != '{' || !memchr(first, '}', line_end - first);
    for (size_t i = 0; i < FL_COUNT(keys); i++)
        if (strncmp(second + 1, keys[i], strlen(keys[i])) == 0 &&
            second[1 + strlen(keys[i])] == '"')
            return true;
    return false;
}

/* Finding it in a folder */

enum { MAX_FILES_NAMED = 6 };

typedef struct {
    fl_arena *arena;
    const char *folder;
    fl_buffer paths; /* of const char * */
} file_search;

static bool is_not_json(const char *name)
{
    return fl_name_is_hidden(name) || !fl_name_has_extension(name, "json");
}

static fl_status note_file(void *context, const fl_folder_entry *entry, fl_error *err)
{
    file_search *search = context;
    if (is_not_json(entry->name))
        return FL_OK;
    char path[PATH_MAX];
    FL_TRY(fl_name_path(search->folder, entry->name, path, err));
    const char *copy = fl_arena_text(search->arena, path, strlen(path));
    return copy ? fl_buffer_append(&search->paths, &copy, sizeof copy, err) : fl_fail_memory(err);
}

static fl_status search_folder(const fl_source_opts *opts, file_search *search, const char **file,
                               fl_error *err)
{
    char below[PATH_MAX];
    fl_folder_visitor visitor = {.is_ignored = is_not_json, .visit = note_file, .context = search};
    search->folder = opts->path;
    FL_TRY(fl_storage_list(opts->storage, search->folder, &visitor, err));
    FL_TRY(fl_name_path(opts->path, "annotations", below, err));
    search->folder = below;
    fl_status status = fl_storage_list(opts->storage, search->folder, &visitor, err);
    search->folder = NULL;
    if (status != FL_ERR_MISSING)
        FL_TRY(status);
    const char **paths = (const char **)search->paths.data;
    size_t count = search->paths.size / sizeof *paths;
    if (count == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.format is coco, but there is no .json file here or in annotations/; "
                       "name the file, or the folder of one split, in source.path");
    *file = paths[0];
    if (count == 1)
        return FL_OK;
    qsort(paths, count, sizeof *paths, fl_compare_texts);
    fl_error_set(err, FL_ERR_VALUE, "there are %zu .json files; name one in source.path", count);
    for (size_t i = 0; i < FL_MIN(count, MAX_FILES_NAMED); i++)
        fl_error_append(err, "%s %.140s", i > 0 ? " or" : ", such as", paths[i]);
    return FL_ERR_VALUE;
}

fl_status fl_coco_find_file(fl_builder *builder, const char **file, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    fl_object_info info;
    FL_TRY(fl_storage_describe(opts->storage, opts->path, &info, err));
    *file = opts->path;
    if (info.kind != FL_OBJECT_FOLDER)
        return FL_OK;
    char path[PATH_MAX];
    FL_TRY(fl_name_path(opts->path, FL_ROBOFLOW_FILE, path, err));
    fl_status status = fl_storage_describe(opts->storage, path, &info, err);
    if (status == FL_OK)
        return (*file = fl_arena_text(&builder->arena, path, strlen(path))) ? FL_OK
                                                                            : fl_fail_memory(err);
    if (status != FL_ERR_MISSING)
        return status;
    file_search search = {.arena = &builder->arena};
    status = search_folder(opts, &search, file, err);
    fl_buffer_free(&search.paths);
    return status;
}

/* Finding the images */

enum { MAX_ROOTS = 48 };

typedef struct {
    const char *at[MAX_ROOTS]; /* each is empty or ends in a slash */
    int count;
} root_list;

/* All of these give NULL when out of memory. */

/* It is the folder itself at the top of a server or of the file system. */
static const char *parent_of(const char *folder, fl_arena *arena)
{
    char *path = fl_arena_text(arena, folder, strlen(folder) - (*folder != '\0'));
    if (!path || strcmp(folder, "/") == 0 || (fl_is_url(path) && !path[fl_url_origin_length(path)]))
        return path ? folder : NULL;
    const char *name = fl_name_base(path);
    return name[strspn(name, ".")] ? fl_path_folder(path, arena)
                                   : fl_text_format(arena, "%s../", folder);
}

/* The folder that holds the zip file in which `folder` lies, or else `otherwise`. */
static const char *folder_outside_zip(const char *folder, const char *otherwise, fl_arena *arena)
{
    const char *extension = strcasestr(folder, ".zip/");
    const char *zip = extension ? fl_arena_text(arena, folder, extension - folder) : NULL;
    return !extension ? otherwise : zip ? fl_path_folder(zip, arena) : NULL;
}

static fl_status add_root(root_list *roots, const char *root, fl_error *err)
{
    for (int i = 0; root && i < roots->count; i++)
        if (strcmp(roots->at[i], root) == 0)
            return FL_OK;
    if (roots->count < MAX_ROOTS)
        roots->at[roots->count++] = root;
    return root ? FL_OK : fl_fail_memory(err);
}

/* docs/reference/annotations.md lists them. A split is named by the end of the file's name, as
 * val2017 is by instances_val2017.json, or by all of it. */
static fl_status list_roots(const char *file, fl_arena *arena, root_list *folders, root_list *zips,
                            fl_error *err)
{
    static const char *const usual[] = {"", "images/", "data/", "JPEGImages/"};
    const char *name = fl_name_base(file), *own = fl_path_folder(file, arena);
    const char *stem = fl_arena_text(arena, name, fl_name_stem_length(name));
    const char *parent = own ? parent_of(own, arena) : NULL;
    const char *outer = parent ? folder_outside_zip(own, parent, arena) : NULL;
    if (!stem || !outer)
        return fl_fail_memory(err);
    const char *last = strrchr(stem, '_');
    const char *bases[] = {own, parent, outer}, *splits[] = {last ? last + 1 : stem, stem};
    for (const char **base = bases; base < bases + FL_COUNT(bases); base++) {
        for (size_t i = 0; i < FL_COUNT(usual); i++)
            FL_TRY(add_root(folders, fl_text_format(arena, "%s%s", *base, usual[i]), err));
        for (size_t i = 0; i < FL_COUNT(splits); i++) {
            FL_TRY(add_root(folders, fl_text_format(arena, "%s%s/", *base, splits[i]), err));
            FL_TRY(add_root(folders, fl_text_format(arena, "%simages/%s/", *base, splits[i]), err));
            if (!strcasestr(*base, ".zip/"))
                FL_TRY(add_root(zips, fl_text_format(arena, "%s%s.zip/", *base, splits[i]), err));
        }
    }
    return FL_OK;
}

/* Splits often number their images alike, so the wrong one of two folders would give every image
 * another's objects. `trusts_first` is for a file that always lies beside its images. */
static fl_status look_under(const fl_storage *storage, const root_list *roots, bool trusts_first,
                            const char *name, const char **root, fl_error *err)
{
    uint64_t identity = 0;
    for (int i = 0; i < roots->count; i++) {
        char path[PATH_MAX];
        fl_object_info info;
        if (!fl_name_join(roots->at[i], name, path, sizeof path))
            continue;
        fl_status status = fl_storage_describe(storage, path, &info, err);
        if (status == FL_ERR_IO || status == FL_ERR_MEMORY)
            return fl_error_context(err, "cannot look at %s", path);
        if (status != FL_OK || info.kind != FL_OBJECT_FILE || (*root && info.identity == identity))
            continue;
        if (*root)
            return fl_fail(
                err, FL_ERR_VALUE,
                "the image %.200s is both in %.300s and in %.300s; name the right folder "
                "in source.root",
                name, **root ? *root : ".", *roots->at[i] ? roots->at[i] : ".");
        *root = roots->at[i];
        identity = info.identity;
        if (i == 0 && trusts_first)
            break;
    }
    return FL_OK;
}

fl_status fl_coco_find_root(fl_builder *builder, const char *file, fl_texts names,
                            const char **root, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    root_list folders = {{opts->root}, opts->root != NULL}, zips = {0};
    if (!opts->root)
        FL_TRY(list_roots(file, &builder->arena, &folders, &zips, err));
    bool is_roboflow = strcmp(fl_name_base(file), FL_ROBOFLOW_FILE) == 0;
    *root = NULL;
    for (int i = 0; i < names.count && !*root; i++) {
        FL_TRY(look_under(opts->storage, &folders, is_roboflow, names.at[i], root, err));
        if (!*root) /* a zip file is often kept beside what was unpacked from it */
            FL_TRY(look_under(opts->storage, &zips, false, names.at[i], root, err));
    }
    return FL_OK;
}
