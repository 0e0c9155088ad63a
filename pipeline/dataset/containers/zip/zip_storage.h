/* A storage in which zip files are folders, so that every layout can list them. It lies over
 * another storage, to which it passes all other paths, and it lasts only while a source is listed.
 *
 * - A part of a path is taken for a zip file if it ends in .zip, or if fl_zip_storage_mount has
 *   found it. No other path costs a further request.
 * - Listing a real folder shows its zip files as files, so a stray one does not become a class.
 * - A path may leave out the one folder that wraps all of a zip file.
 * - A zip file's central directory is read once, and a member that is opened is read whole. */
#pragma once

#include "pipeline/dataset/containers/zip/zip.h"

/* Of a member that is opened, such as a label list. */
enum { FL_MAX_OPENED_MEMBER_BYTES = 1 << 30 };

typedef struct fl_mounted_zip fl_mounted_zip;
struct fl_mounted_zip {
    fl_container container;
    fl_zip_index index;
    fl_object_info info;
    int32_t position;     /* for the caller: among a listing's containers, or -1 */
    fl_mounted_zip *next; /* mounted before it */
};

typedef struct fl_opened_member fl_opened_member;

/* Any thread may use it, and it must not move. */
typedef struct {
    fl_storage storage;
    const fl_storage *parent;
    const char *subject;

    pthread_mutex_t lock; /* guards the rest */
    void *known_paths;    /* a tsearch tree of those that have been examined */
    fl_mounted_zip *zips; /* the latest first */
    fl_opened_member *last_opened;
    fl_arena arena;
} fl_zip_storage;

/* `subject` is the path that the caller's messages start with. A failure of any other zip file
 * names that file. `parent` may be NULL for the file system. */
void fl_zip_storage_init(fl_zip_storage *zips, const fl_storage *parent, const char *subject);

/* After every object has been closed. */
void fl_zip_storage_free(fl_zip_storage *zips);

/* If `path` leads through a zip file, or names one of any extension, reads its directory. */
fl_status fl_zip_storage_mount(fl_zip_storage *zips, const char *path, fl_error *err);

/* Gives the zip file that the path lies in, or NULL, and the rest of the path. */
fl_status fl_zip_storage_find(fl_zip_storage *zips, const char *path, fl_mounted_zip **zip,
                              const char **within, fl_error *err);

/* Whether the extension is that of a container, which cannot be read within a zip file. */
bool fl_zip_names_container(const char *name);

/* The refusal of shards, tables and zip files that lie in a zip file. */
fl_status fl_zip_refuse_nested(const char *name, fl_error *err);
