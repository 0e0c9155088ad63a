/* For the formats that keep a small file of labels for each image: finding those files and the
 * images, and reading them in parallel. */
#pragma once

#include "pipeline/dataset/listing/builder.h"

enum { FL_MAX_LABEL_FILE_BYTES = 64 << 20 };

/* Starts zeroed. The texts lie in some arena. */
typedef struct {
    fl_buffer buffer; /* of const char * */
} fl_paths;

static inline size_t fl_paths_count(const fl_paths *paths)
{
    return paths->buffer.size / sizeof(const char *);
}

static inline const char **fl_paths_at(const fl_paths *paths)
{
    return (const char **)paths->buffer.data;
}

static inline fl_status fl_paths_add(fl_paths *paths, const char *path, fl_error *err)
{
    return path ? fl_buffer_append(&paths->buffer, &path, sizeof path, err) : fl_fail_memory(err);
}

/* Joins them as fl_name_path does, and works out the . and .. with which `name` starts, since only
 * a file system would understand those. An empty result is the working folder. */
fl_status fl_path_follow(const char *folder, const char *name, fl_arena *arena, const char **path,
                         fl_error *err);

/* The folder that holds the path, in `arena`. NULL when out of memory. */
const char *fl_path_folder(const char *path, fl_arena *arena);

/* Gives FL_OBJECT_OTHER if there is nothing, and fails only if storage does. */
fl_status fl_path_kind_of(const fl_storage *storage, const char *path, fl_object_kind *kind,
                          fl_error *err);

/* False on an HTTP server, unless the folder lies in a zip file. */
bool fl_folder_can_be_listed(const char *folder);

/* Appends the paths of the files below the folder for whose names `is_wanted` holds, sorted, in
 * `arena`. A broken link counts as a file. Hidden names are passed over. */
fl_status fl_paths_find(const fl_storage *storage, const char *folder,
                        bool (*is_wanted)(const char *name), fl_arena *arena, fl_paths *paths,
                        fl_error *err);

/* Sets the builder's root to the deepest folder that holds all the images, so that their names do
 * not depend on where the dataset lies. */
fl_status fl_paths_set_root(const fl_paths *images, fl_builder *builder, fl_error *err);

/* The name from that root. */
const char *fl_path_from_root(const fl_builder *builder, const char *path);

/* Replaces the buffer's contents. The message leaves naming the file to the caller. */
fl_status fl_label_file_read(const fl_storage *storage, const char *path, fl_buffer *text,
                             fl_error *err);

typedef struct {
    const fl_storage *storage;
    const fl_log *log;
    const fl_paths *paths;
    size_t result_size;
    /* On any thread. */
    fl_status (*parse)(void *context, fl_bytes text, fl_arena *arena, void *result, fl_error *err);
    /* On the calling thread, in the order of the paths. `failure` is NULL, or FL_ERR_MISSING if
     * there is no such file, or what `parse` refused with FL_ERR_VALUE. The result is then zeroed.
     * Both last for the call. */
    fl_status (*take)(void *context, size_t index, void *result, const fl_error *failure,
                      fl_error *err);
    void *context;
} fl_label_reading;

/* A file that is there but cannot be read fails the whole, so that the samples never depend on a
 * passing fault or on one host's permissions. */
fl_status fl_label_files_read(const fl_label_reading *reading, fl_error *err);
