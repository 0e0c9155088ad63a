/* Storage is the lowest of the three layers that make a dataset. It knows named objects, and can
 * say how large one is and which version it has, list a folder of them, and read a range of bytes.
 * Containers find members within objects, and layouts decide which samples there are.
 *
 * - No other dataset code calls the file system, so any layout works over any kind of storage.
 * - An object's version changes whenever its bytes may have.
 * - A failure is never mistaken for an absent object or for the end of a folder.
 * - Every function blocks, unless deferral.h says otherwise, and any thread may call it.
 *
 * Unless a function says otherwise, it fails with FL_ERR_MISSING if there is no such object, with
 * FL_ERR_VALUE if the path is wrong in another way, and with FL_ERR_IO for what may pass. The
 * message gives the reason without the path. */
#pragma once

#include <limits.h>

#include "kernels/base/buffer.h"

typedef enum { FL_OBJECT_FILE, FL_OBJECT_FOLDER, FL_OBJECT_OTHER } fl_object_kind;

typedef struct {
    fl_object_kind kind;
    int64_t size;
    /* It also changes after a harmless chmod or copy, so a difference is only a reason to look
     * again. */
    uint64_t version;
    uint64_t identity;         /* the same by whichever path the object is reached */
    int64_t modified, changed; /* its bytes, and anything about it; in nanoseconds since 1970 */
    bool was_replaced; /* it is remote, and this process has seen another version of it first */
} fl_object_info;

typedef struct {
    const char *name;
    fl_object_kind kind; /* of what a link leads to */
    bool is_link;
    const fl_error *failure; /* NULL, or why the kind is unknown */
} fl_folder_entry;

/* A failure of `visit` ends the listing. An entry lasts for the call. */
typedef struct {
    bool (*is_ignored)(const char *name); /* such an entry is visited without finding its kind */
    fl_status (*visit)(void *context, const fl_folder_entry *entry, fl_error *err);
    void *context;
} fl_folder_visitor;

typedef fl_status fl_path_visitor(void *context, const char *path, fl_error *err);

typedef struct fl_storage fl_storage;

/* An open object. None is kept open between reads of samples: shards can outnumber the limit on
 * descriptors, and one held across a remount would fail for good. */
typedef struct {
    const fl_storage *storage;
    intptr_t handle;
} fl_object;

/* The functions below say what each entry does. A kind of storage that has a state puts this first
 * in a larger struct. */
struct fl_storage {
    fl_status (*describe)(const fl_storage *storage, const char *path, fl_object_info *info,
                          fl_error *err);
    fl_status (*list)(const fl_storage *storage, const char *folder,
                      const fl_folder_visitor *visitor, fl_error *err);
    fl_status (*match)(const fl_storage *storage, const char *pattern, fl_path_visitor *visit,
                       void *context, fl_error *err);
    fl_status (*resolve)(const fl_storage *storage, const char *path, char resolved[PATH_MAX],
                         fl_error *err);
    fl_status (*open)(const fl_storage *storage, const char *path, fl_object *object,
                      fl_error *err);
    fl_status (*describe_open)(fl_object object, fl_object_info *info, fl_error *err);
    fl_status (*read)(fl_object object, int64_t offset, void *out, size_t size, size_t *got,
                      fl_error *err);
    void (*close)(fl_object object);
};

/* In the next five functions, a NULL `storage` stands for the file system. */

fl_status fl_storage_describe(const fl_storage *storage, const char *path, fl_object_info *info,
                              fl_error *err);

/* Visits the folder's entries, in no particular order. */
fl_status fl_storage_list(const fl_storage *storage, const char *folder,
                          const fl_folder_visitor *visitor, fl_error *err);

/* Visits the paths that a shell's pattern matches, sorted. Its messages name the path. */
fl_status fl_storage_match(const fl_storage *storage, const char *pattern, fl_path_visitor *visit,
                           void *context, fl_error *err);

/* Writes the object's absolute path, with no links in it. */
fl_status fl_storage_resolve(const fl_storage *storage, const char *path, char resolved[PATH_MAX],
                             fl_error *err);

/* The object may belong to another storage, to which this one has passed the path on. */
fl_status fl_storage_open(const fl_storage *storage, const char *path, fl_object *object,
                          fl_error *err);

fl_status fl_object_describe(fl_object object, fl_object_info *info, fl_error *err);

/* `got` is less than `size` only at the object's end. */
fl_status fl_object_read(fl_object object, int64_t offset, void *out, size_t size, size_t *got,
                         fl_error *err);

/* Fails with FL_ERR_IO if the object ends too soon. */
fl_status fl_object_read_exactly(fl_object object, int64_t offset, void *out, size_t size,
                                 fl_error *err);

/* The same, and replaces the buffer's contents. */
fl_status fl_object_read_range(fl_object object, int64_t offset, int64_t size, fl_buffer *bytes,
                               fl_error *err);

void fl_object_close(fl_object object);

/* Whether the object's last write fell in the same tick of the storage's clock as `time`. Another
 * write in that tick would have left its version as it is. */
bool fl_object_was_written_at(const fl_object_info *info, int64_t time);

/* Waits for that tick to pass, so that any later write changes the version. Only an object that has
 * just been written causes a wait: some milliseconds, or seconds where times are whole seconds. */
void fl_object_await_next_tick(const fl_object_info *info);
