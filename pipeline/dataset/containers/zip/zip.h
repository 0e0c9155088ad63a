/* Zip files as containers. The index is the central directory, as a tree of names; the format is
 * that of PKWARE's APPNOTE.TXT.
 *
 * - The tree is the one that unpacking would make: folders need no entries of their own, the last
 *   member of a name counts, and no name leads out of it.
 * - An extent holds all that reading a member needs, so a run keeps no index.
 * - No bytes of a member are given out unless they have its CRC, and its own header has the name
 *   that the directory gave it. Names make labels, and no CRC covers them. */
#pragma once

#include "kernels/base/arena.h"
#include "pipeline/dataset/containers/container.h"

typedef enum { FL_ZIP_FOLDER, FL_ZIP_FILE, FL_ZIP_LINK } fl_zip_kind;

typedef struct {
    const char *name;   /* within its folder */
    const char *target; /* of a link */
    int64_t offset;     /* of its local header */
    int64_t size, stored_size;
    uint32_t crc, header_size; /* the latter as the central directory suggests it */
    /* Positions in the index. The top is at 0, so as a child or a sibling 0 stands for none. */
    uint32_t parent, first_child, next_sibling;
    fl_zip_kind kind;
    uint16_t method, name_hash;
    bool is_encrypted;
    bool replaces_another; /* an earlier member has the same name and other contents */
    bool holds_images;     /* it is one, or may have some below it; hidden names do not count */
} fl_zip_entry;

/* Starts zeroed. Once it is filled, any thread may use it. */
typedef struct {
    fl_buffer entries; /* of fl_zip_entry, each after its folder */
    fl_buffer slots;   /* of uint32_t: a hash table of the entries by folder and name */
    fl_arena arena;
    uint64_t hash;
    uint32_t wrapper; /* the folder that is the top's only entry, apart from hidden ones; or 0 */
    const char *cp437_name; /* the first name that had to be converted, or NULL */
} fl_zip_index;

extern const fl_container_type fl_container_zip;

/* Whether the file is a zip file, by its first FL_TAR_BLOCK bytes or else by its extension. */
bool fl_zip_recognise(const char *path, fl_bytes start);

/* Gives the slash after the first part of a path that ends in .zip and has more after it, or NULL.
 * The bytes may hold many paths. */
const char *fl_zip_find_extension(fl_bytes paths);

/* Whether a part of the path before the last ends in .zip, and is a file. */
fl_status fl_zip_is_on_path(const fl_storage *storage, const char *path, bool *is, fl_error *err);

/* Takes two reads of the object, and one for each link. Fails with FL_ERR_VALUE for a file that is
 * truncated, corrupt, split or a workbook. Call fl_zip_index_free even if this fails. */
fl_status fl_zip_index_read(fl_object object, int64_t size, fl_zip_index *index, fl_error *err);

/* The `hash_index` of fl_container_zip. */
fl_status fl_zip_hash_index(const fl_container *container, fl_object object, uint64_t *hash,
                            fl_error *err);

void fl_zip_index_free(fl_zip_index *index);

static inline fl_zip_entry *fl_zip_entry_at(const fl_zip_index *index, uint32_t position)
{
    return (fl_zip_entry *)index->entries.data + position;
}

static inline uint32_t fl_zip_index_size(const fl_zip_index *index)
{
    return (uint32_t)(index->entries.size / sizeof(fl_zip_entry));
}

/* For filling an index. The first call makes the top. `path` has slashes between its parts. */
fl_status fl_zip_index_start(fl_zip_index *index, fl_error *err);
fl_status fl_zip_index_add(fl_zip_index *index, const char *path, fl_zip_entry entry,
                           fl_error *err);
void fl_zip_index_finish(fl_zip_index *index);

/* Why a path has no member to read. Listing files store it. */
typedef enum {
    FL_ZIP_ABSENT,
    FL_ZIP_BROKEN_LINK,
    FL_ZIP_NOT_A_FILE,
    FL_ZIP_NESTED,
} fl_zip_absence;

/* Follows `path` from the folder at `start`, also through links. Gives a file or a folder, or else
 * NULL and the reason. */
const fl_zip_entry *fl_zip_look_up(const fl_zip_index *index, uint32_t start, const char *path,
                                   fl_zip_absence *absence);

/* Gives the folder that a path within the zip file starts from: the top, or else the wrapper if the
 * path leaves that out. */
uint32_t fl_zip_start_of(const fl_zip_index *index, const char *path);

fl_status fl_zip_fail_absent(fl_zip_absence absence, fl_error *err);

/* Gives a file's or a link's extent, without its `container`. Fails with FL_ERR_VALUE if it is
 * encrypted, or compressed in a way that cannot be read. */
fl_status fl_zip_extent(const fl_zip_entry *entry, fl_extent *extent, fl_error *err);

/* An extent whose reading fails as fl_zip_fail_absent does. */
fl_extent fl_zip_absent_extent(fl_zip_absence absence);

/* Of a name as a header has it. */
uint16_t fl_zip_hash_name(fl_bytes name);

/* The format's numbers are little-endian and unaligned. */
static inline uint64_t fl_zip_number(const uint8_t *bytes, int size)
{
    uint64_t number = 0;
    while (size-- > 0)
        number = number << 8 | bytes[size];
    return number;
}

enum { FL_ZIP_LOCAL_HEADER_BYTES = 30, FL_ZIP_END_BYTES = 22 };
