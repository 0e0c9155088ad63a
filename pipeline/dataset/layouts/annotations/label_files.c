#include "pipeline/dataset/layouts/annotations/label_files.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/storage/names.h"
#include "pipeline/support/parallel.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"
#include "pipeline/support/url.h"

/* Paths */

/* Takes the last part off the folder, or adds .. where it has none to give. */
static void climb(char folder[PATH_MAX])
{
    size_t top = fl_is_url(folder) ? fl_url_origin_length(folder) : *folder == '/';
    size_t length = strlen(folder);
    for (;;) {
        while (length > top && folder[length - 1] == '/')
            length--;
        folder[length] = '\0';
        if (strcmp(fl_name_base(folder), ".") != 0)
            break;
        length--;
    }
    char *base = (char *)fl_name_base(folder);
    if (length == top && top > 0)
        return;
    if (*base && strcmp(base, "..") != 0)
        *base = '\0';
    else if (length + sizeof "/.." <= PATH_MAX)
        memcpy(folder + length, length > 0 ? "/.." : "..", sizeof ".." + (length > 0));
}

fl_status fl_path_follow(const char *folder, const char *name, fl_arena *arena, const char **path,
                         fl_error *err)
{
    char start[PATH_MAX], whole[PATH_MAX];
    FL_TRY(fl_name_path("", folder, start, err));
    for (size_t dots; (dots = strspn(name, ".")) > 0 && dots <= 2 && strchr("/", name[dots]);) {
        if (dots == 2)
            climb(start);
        name += dots + strspn(name + dots, "/");
    }
    FL_TRY(fl_name_path(start, name, whole, err));
    *path = fl_arena_text(arena, whole, strlen(whole));
    return *path ? FL_OK : fl_fail_memory(err);
}

const char *fl_path_folder(const char *path, fl_arena *arena)
{
    return fl_arena_text(arena, path, fl_name_base(path) - path);
}

static const char *or_working_folder(const char *folder)
{
    return *folder ? folder : ".";
}

fl_status fl_path_kind_of(const fl_storage *storage, const char *path, fl_object_kind *kind,
                          fl_error *err)
{
    fl_object_info info;
    fl_status status = fl_storage_describe(storage, or_working_folder(path), &info, err);
    *kind = status == FL_OK ? info.kind : FL_OBJECT_OTHER;
    if (status == FL_OK || status == FL_ERR_MISSING || status == FL_ERR_VALUE)
        return FL_OK;
    return fl_error_context(err, "cannot look at %.300s", path);
}

bool fl_folder_can_be_listed(const char *folder)
{
    return !fl_is_http_url(folder) || fl_name_has_extension(folder, "zip") ||
           strcasestr(folder, ".zip/");
}

/* A name in an HTTP URL is escaped again when it is joined to the root. */
static bool would_change_as_name(const char *path, size_t root_length)
{
    return !fl_folder_can_be_listed(path) && strpbrk(path + root_length, "%?");
}

fl_status fl_paths_set_root(const fl_paths *images, fl_builder *builder, fl_error *err)
{
    const char *first = fl_paths_count(images) > 0 ? *fl_paths_at(images) : "";
    size_t length = strlen(first);
    for (size_t i = 1; i < fl_paths_count(images); i++) {
        size_t same = 0;
        while (same < length && fl_paths_at(images)[i][same] == first[same])
            same++;
        length = same;
    }
    if (fl_is_http_url(first))
        length = FL_MIN(length, strcspn(first, "?"));
    while (length > 0 && first[length - 1] != '/')
        length--;
    if (fl_is_url(first) && length <= fl_url_origin_length(first))
        length = 0;
    builder->root = fl_arena_text(&builder->arena, first, length);
    return builder->root ? FL_OK : fl_fail_memory(err);
}

const char *fl_path_from_root(const fl_builder *builder, const char *path)
{
    size_t length = strlen(builder->root);
    return would_change_as_name(path, length)
               ? path
               : path + length + (length > 0) * strspn(path + length, "/");
}

/* Walking a folder */

/* Links by which folders lead to each other could make a walk all but endless. */
enum { MAX_DEPTH = 32, MAX_FOLDERS = 1000000 };

typedef struct folder_scan {
    const struct folder_scan *parent;
    const char *path;
    uint64_t identity;
    int depth;
    fl_paths subfolders;
} folder_scan;

typedef struct {
    const fl_storage *storage;
    bool (*is_wanted)(const char *name);
    fl_arena *arena;
    fl_paths *paths;
    folder_scan *here;
    size_t folders;
} folder_walk;

static fl_status take_entry(void *context, const fl_folder_entry *entry, fl_error *err)
{
    folder_walk *walk = context;
    if (fl_name_is_hidden(entry->name))
        return FL_OK;
    if (entry->failure && entry->failure->status == FL_ERR_IO)
        return fl_fail(err, FL_ERR_IO, "%s: %s", entry->name, entry->failure->message);
    bool is_folder = !entry->failure && entry->kind == FL_OBJECT_FOLDER;
    if (!is_folder && !walk->is_wanted(entry->name))
        return FL_OK;
    char path[PATH_MAX];
    FL_TRY(fl_name_path(walk->here->path, entry->name, path, err));
    return fl_paths_add(is_folder ? &walk->here->subfolders : walk->paths,
                        fl_arena_text(walk->arena, path, strlen(path)), err);
}

static fl_status scan(folder_walk *walk, folder_scan *here, fl_error *err)
{
    if (here->depth > MAX_DEPTH || ++walk->folders > MAX_FOLDERS)
        return fl_fail(err, FL_ERR_VALUE, "it lies over %d folders deep, or among over %d",
                       MAX_DEPTH, MAX_FOLDERS);
    fl_object_info info;
    FL_TRY(fl_storage_describe(walk->storage, or_working_folder(here->path), &info, err));
    here->identity = info.identity;
    for (const folder_scan *above = here->parent; above; above = above->parent)
        if (above->identity == here->identity)
            return FL_OK;
    walk->here = here;
    fl_folder_visitor visitor = {
        .is_ignored = fl_name_is_hidden, .visit = take_entry, .context = walk};
    return fl_storage_list(walk->storage, or_working_folder(here->path), &visitor, err);
}

static fl_status walk_folder(folder_walk *walk, const folder_scan *parent, const char *path,
                             fl_error *err)
{
    folder_scan here = {.parent = parent, .path = path, .depth = parent ? parent->depth + 1 : 0};
    fl_status status = scan(walk, &here, err);
    if (status != FL_OK)
        fl_error_context(err, "cannot list %.300s", or_working_folder(path));
    for (size_t i = 0; status == FL_OK && i < fl_paths_count(&here.subfolders); i++)
        status = walk_folder(walk, &here, fl_paths_at(&here.subfolders)[i], err);
    fl_buffer_free(&here.subfolders.buffer);
    return status;
}

fl_status fl_paths_find(const fl_storage *storage, const char *folder,
                        bool (*is_wanted)(const char *name), fl_arena *arena, fl_paths *paths,
                        fl_error *err)
{
    size_t first = fl_paths_count(paths);
    FL_TRY(walk_folder(&(folder_walk){storage, is_wanted, arena, paths}, NULL, folder, err));
    if (fl_paths_count(paths) > first)
        qsort(fl_paths_at(paths) + first, fl_paths_count(paths) - first, sizeof(char *),
              fl_compare_file_names);
    return FL_OK;
}

/* Reading */

static fl_status read_object(fl_object file, fl_buffer *text, fl_error *err)
{
    fl_object_info info;
    FL_TRY(fl_object_describe(file, &info, err));
    if (info.kind != FL_OBJECT_FILE)
        return fl_fail(err, FL_ERR_VALUE, "not a regular file");
    if (info.size > FL_MAX_LABEL_FILE_BYTES)
        return fl_fail(err, FL_ERR_VALUE, "it is over the limit of %d MiB",
                       FL_MAX_LABEL_FILE_BYTES >> 20);
    text->size = 0;
    return info.size > 0 ? fl_object_read_range(file, 0, info.size, text, err) : FL_OK;
}

fl_status fl_label_file_read(const fl_storage *storage, const char *path, fl_buffer *text,
                             fl_error *err)
{
    fl_object file;
    FL_TRY(fl_storage_open(storage, path, &file, err));
    fl_status status = read_object(file, text, err);
    fl_object_close(file);
    return status;
}

/* Files are parsed this many at a time, so that memory does not grow with their number. A remote
 * one takes a request, and so many more threads wait at once. */
enum { FILES_AT_A_TIME = 2048, REMOTE_THREADS = 64 };

typedef struct {
    const fl_label_reading *reading;
    size_t first;
    struct {
        void *result;
        const fl_error *failure;
    } files[FILES_AT_A_TIME];
    struct {
        fl_arena arena;
        fl_buffer text;
    } threads[REMOTE_THREADS];
} file_group;

static fl_status read_file(void *context, size_t position, int thread, fl_error *err)
{
    file_group *group = context;
    const fl_label_reading *reading = group->reading;
    fl_arena *arena = &group->threads[thread].arena;
    fl_buffer *text = &group->threads[thread].text;
    const char *path = fl_paths_at(reading->paths)[group->first + position];
    void *result = group->files[position].result = fl_arena_alloc(arena, reading->result_size);
    if (!result)
        return fl_fail_memory(err);
    group->files[position].failure = NULL;
    fl_status status = fl_label_file_read(reading->storage, path, text, err);
    bool is_fault_of_file = status == FL_ERR_MISSING;
    if (status == FL_OK) {
        status = reading->parse(reading->context, fl_buffer_bytes(text), arena, result, err);
        is_fault_of_file = status == FL_ERR_VALUE;
    }
    if (!is_fault_of_file)
        return status == FL_OK ? FL_OK : fl_error_context(err, "%.300s", path);
    fl_error *failure = fl_arena_alloc(arena, sizeof *failure);
    if (!failure)
        return fl_fail_memory(err);
    group->files[position].failure = memcpy(failure, err, sizeof *failure);
    memset(result, 0, reading->result_size);
    return FL_OK;
}

static fl_status read_groups(file_group *group, fl_error *err)
{
    const fl_label_reading *reading = group->reading;
    size_t count = fl_paths_count(reading->paths);
    while (group->first < count) {
        bool is_remote = fl_is_url(fl_paths_at(reading->paths)[group->first]);
        fl_parallel_work work = {.count = FL_MIN(count - group->first, FILES_AT_A_TIME),
                                 .run = read_file,
                                 .context = group,
                                 .threads = is_remote ? REMOTE_THREADS : FL_LISTING_THREADS};
        FL_TRY(fl_parallel_run(&work, err));
        for (size_t i = 0; i < work.count; i++)
            FL_TRY(reading->take(reading->context, group->first + i, group->files[i].result,
                                 group->files[i].failure, err));
        for (int i = 0; i < REMOTE_THREADS; i++)
            fl_arena_reset(&group->threads[i].arena);
        group->first += work.count;
        fl_log_progress(reading->log, "reading labels", group->first, count);
    }
    return FL_OK;
}

fl_status fl_label_files_read(const fl_label_reading *reading, fl_error *err)
{
    file_group group = {.reading = reading};
    fl_status status = read_groups(&group, err);
    for (int i = 0; i < REMOTE_THREADS; i++) {
        fl_arena_free(&group.threads[i].arena);
        fl_buffer_free(&group.threads[i].text);
    }
    return status;
}
