/* Feedline's own files, such as indexes and listings. They lie on this host, wherever the dataset
 * does. Failures are as in storage.h. */
#pragma once

#include "kernels/base/arena.h"
#include "pipeline/storage/storage.h"

/* For the files that have a bound. */
enum { FL_MIN_CACHE_SIZE = 1 << 20 };
#define FL_DEFAULT_CACHE_SIZE (INT64_C(10) << 30)

/* Fills the empty file that `descriptor` is open on. */
typedef fl_status fl_local_writer(void *context, int descriptor, fl_error *err);

fl_status fl_local_write(int descriptor, int64_t offset, fl_bytes bytes, fl_error *err);

/* Takes a cache's exclusive flock. It gives up after two seconds, because a daemon that was stopped
 * while it held the lock must not stop the others. */
fl_status fl_local_lock(int descriptor, fl_error *err);

/* Fails unless a file at that path could be written, or made together with its folders. */
fl_status fl_local_check_writable(const char *path, fl_error *err);

/* Whether a file at that path, which need not exist, would be on a network file system. */
bool fl_local_is_on_network(const char *path);

/* Writes $XDG_CACHE_HOME/feedline/NAME or its equivalent under $HOME; false if neither is set. */
bool fl_local_cache_folder(const char *name, char folder[PATH_MAX]);

/* For this user alone. What goes wrong shows when the file is created. */
void fl_local_make_folders_of(char *path);

/* Sets the file's times. That is how a daemon tells its loaders that a listing makes progress. */
void fl_local_touch(int descriptor);

/* Replaces the file in one step, once it is on the disk, so that readers never see half of it. */
fl_status fl_local_replace(const char *path, fl_local_writer *writer, void *context, fl_error *err);

/* Writes a new file for this user alone, and makes its folders as needed. It uses no temporary
 * file, because one that a killed daemon left in a cache would stay for ever. So readers may see a
 * part of the file, which must have a checksum. */
fl_status fl_local_write_cache_file(const char *path, fl_local_writer *writer, void *context,
                                    fl_error *err);

/* Fails unless a file could be made at that path. */
fl_status fl_local_check_folder(const char *path, fl_error *err);

/* A file in memory, which has no name and ends with its last descriptor or mapping. */
fl_status fl_local_create_in_memory(int *descriptor, fl_error *err);

/* Has `writer` fill a file in memory, and seals it, unless it is sealed already. Processes that
 * share the file take turns, so if one fails or dies the next starts again. */
fl_status fl_local_fill_once(int descriptor, fl_local_writer *writer, void *context, fl_error *err);

/* A whole file, mapped read-only. Starts zeroed. */
typedef struct {
    fl_bytes bytes;
    bool can_change; /* it has a name, so another program could write to it */
    int descriptor;  /* open if it can change */
} fl_mapped_file;

fl_status fl_local_map(const char *path, fl_mapped_file *mapping, fl_error *err);

/* For a file that fl_local_fill_once has sealed. */
fl_status fl_local_map_sealed(int descriptor, fl_mapped_file *mapping, fl_error *err);

/* False once the file has been cut or extended. Touching a page past its end raises SIGBUS. */
bool fl_mapped_file_has_its_size(const fl_mapped_file *mapping);

void fl_mapped_file_close(fl_mapped_file *mapping);

/* Makes `*path` absolute without following links, keeping the new text in `arena`. */
fl_status fl_local_make_absolute(const char **path, fl_arena *arena, fl_error *err);
