/* Knowing a zip file, and reading its members.
 *
 * In an extent, `offset` is that of the local header, `stored_size` counts the bytes after it, and
 * `detail` is the CRC. The low half of `skipped` is the header's likely size, since only the header
 * itself has the true one, and the high half is the name's hash. If `skipped` is 0 there is no such
 * member, and `detail` is an fl_zip_absence. */
#include "pipeline/dataset/containers/zip/zip.h"

#include <stdio.h>
#include <string.h>

#include <libdeflate.h>

#include "pipeline/dataset/containers/tar.h"
#include "pipeline/storage/names.h"

enum { STORED = 0, DEFLATED = 8 };

enum {
    /* A local header often has a few more extra fields than the central one. */
    HEADER_ALLOWANCE = 128,
    /* Two bits of deflate's stream can stand for 258 bytes. */
    MAX_DEFLATE_RATIO = 1032,
};

bool fl_zip_recognise(const char *path, fl_bytes start)
{
    /* A member, the end of an empty file, or the first part of a split one. */
    static const char *const signatures[] = {"PK\3\4", "PK\5\6", "PK\7\10"};
    for (size_t i = 0; i < FL_COUNT(signatures) && start.size >= FL_ZIP_END_BYTES; i++)
        if (memcmp(start.data, signatures[i], 4) == 0)
            return true;
    /* Any bytes may come before the first member. A tar file, compressed or not, is still one. */
    bool is_tar;
    return fl_name_has_extension(path, "zip") &&
           (fl_tar_recognise(path, start, &is_tar, &(fl_error){0}) == FL_OK
                ? !is_tar
                : start.size < FL_ZIP_END_BYTES);
}

const char *fl_zip_find_extension(fl_bytes paths)
{
    if (paths.size == 0)
        return NULL;
    const char *at = (const char *)paths.data, *end = at + paths.size;
    for (; (at = memchr(at, '.', end - at)); at++)
        if (end - at > 4 && at[4] == '/' && strncasecmp(at, ".zip", 4) == 0)
            return at + 4;
    return NULL;
}

fl_status fl_zip_is_on_path(const fl_storage *storage, const char *path, bool *is, fl_error *err)
{
    *is = false;
    for (const char *end = path;
         !*is && (end = fl_zip_find_extension((fl_bytes){(const uint8_t *)end, strlen(end)}));) {
        char file[PATH_MAX + 1]; /* a path cut to fit is still one that storage refuses */
        snprintf(file, sizeof file, "%.*s", (int)(end - path), path);
        fl_object_info info;
        fl_error failure;
        fl_status status = fl_storage_describe(storage, file, &info, &failure);
        if (status != FL_OK && status != FL_ERR_MISSING && status != FL_ERR_VALUE)
            return fl_fail(err, status, "%s", failure.message);
        *is = status == FL_OK && info.kind == FL_OBJECT_FILE;
    }
    return FL_OK;
}

/* Some programs give the two headers different code pages or slashes, so only ASCII counts. */
uint16_t fl_zip_hash_name(fl_bytes name)
{
    uint16_t hash = 0;
    for (size_t i = 0; i < name.size; i++)
        if (name.data[i] < 0x80)
            hash = (uint16_t)(hash * 131 + (name.data[i] == '\\' ? '/' : name.data[i]));
    return hash;
}

/* Extents */

static const char *method_name(int method)
{
    static const struct {
        int method;
        const char *name;
    } methods[] = {{1, "Shrink"}, {6, "Implode"}, {9, "Deflate64"}, {12, "bzip2"}, {14, "LZMA"},
                   {20, "zstd"},  {93, "zstd"},   {95, "xz"},       {98, "PPMd"}};
    for (size_t i = 0; i < FL_COUNT(methods); i++)
        if (methods[i].method == method)
            return methods[i].name;
    return "an unknown method";
}

#define REPACK "unpack the zip file, or make it again with `zip -r -0`"

fl_status fl_zip_extent(const fl_zip_entry *entry, fl_extent *extent, fl_error *err)
{
    if (entry->is_encrypted)
        return fl_fail(err, FL_ERR_VALUE, "it is encrypted; " REPACK " and no password");
    if (entry->method != STORED && entry->method != DEFLATED)
        return fl_fail(err, FL_ERR_VALUE,
                       "it is compressed with %s (method %d), and only stored and deflated "
                       "members can be read; " REPACK,
                       method_name(entry->method), entry->method);
    /* A member of 4 GiB is never read whole, so its true stored size is not needed. */
    *extent = (fl_extent){.offset = entry->offset,
                          .size = entry->size,
                          .stored_size = (uint32_t)FL_MIN(entry->stored_size, UINT32_MAX),
                          .skipped = (uint32_t)entry->name_hash << 16 |
                                     FL_MIN(entry->header_size + HEADER_ALLOWANCE, UINT16_MAX),
                          .detail = entry->crc};
    return FL_OK;
}

fl_extent fl_zip_absent_extent(fl_zip_absence absence)
{
    return (fl_extent){.detail = absence};
}

fl_status fl_zip_fail_absent(fl_zip_absence absence, fl_error *err)
{
    switch (absence) {
    case FL_ZIP_BROKEN_LINK:
        return fl_fail(err, FL_ERR_MISSING,
                       "a link leads to nothing in the zip file; zip without -y stores the files");
    case FL_ZIP_NOT_A_FILE:
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "not a regular file");
    case FL_ZIP_NESTED:
        return fl_fail(err, FL_ERR_VALUE,
                       "a zip file within a zip file cannot be read; unpack the outer zip file");
    default:
        return fl_fail(err, FL_ERR_MISSING, "the zip file has no such member");
    }
}

/* Reading */

static fl_status refuse_member(const char *reason, fl_error *err)
{
    return fl_fail(err, FL_ERR_BAD_SAMPLE, "the zip file is corrupt here: %s", reason);
}

static fl_status inflate(const uint8_t *stored, fl_extent extent, uint8_t *out, fl_error *err)
{
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        return fl_fail_memory(err);
    enum libdeflate_result result = libdeflate_deflate_decompress(
        decompressor, stored, extent.stored_size, out, (size_t)extent.size, NULL);
    libdeflate_free_decompressor(decompressor);
    return result == LIBDEFLATE_SUCCESS ? FL_OK : refuse_member("the member does not inflate", err);
}

static size_t first_read_size(fl_extent extent)
{
    return (size_t)(extent.skipped & UINT16_MAX) + extent.stored_size;
}

/* `start` is what was read from the header's offset on. */
static fl_status parse_local_header(fl_bytes start, fl_extent extent, int *method, size_t *size,
                                    fl_error *err)
{
    if (start.size < FL_ZIP_LOCAL_HEADER_BYTES || memcmp(start.data, "PK\3\4", 4) != 0)
        return refuse_member("the member has no header", err);
    *method = (int)fl_zip_number(start.data + 8, 2);
    size_t name_size = fl_zip_number(start.data + 26, 2);
    fl_bytes name = {start.data + FL_ZIP_LOCAL_HEADER_BYTES,
                     FL_MIN(name_size, start.size - FL_ZIP_LOCAL_HEADER_BYTES)};
    /* No bad sample, since a wrong name may have made a class and shifted other samples' labels. */
    if (fl_zip_hash_name(name) != extent.skipped >> 16)
        return fl_fail(err, FL_ERR_VALUE,
                       "the zip file is corrupt: its directory and the member's own header give "
                       "different names; copy it again");
    *size = FL_ZIP_LOCAL_HEADER_BYTES + name_size + fl_zip_number(start.data + 28, 2);
    return FL_OK;
}

/* Reads the local header and the stored bytes into `room`, in one read unless the header is longer
 * than expected. */
static fl_status read_stored(fl_object object, fl_extent extent, uint8_t *room,
                             const uint8_t **stored, int *method, fl_error *err)
{
    size_t got, header_size;
    FL_TRY(fl_object_read(object, extent.offset, room, first_read_size(extent), &got, err));
    FL_TRY(parse_local_header((fl_bytes){room, got}, extent, method, &header_size, err));
    if (header_size + extent.stored_size <= got) {
        *stored = room + header_size;
        return FL_OK;
    }
    *stored = room;
    FL_TRY(fl_object_read(object, extent.offset + (int64_t)header_size, room, extent.stored_size,
                          &got, err));
    return got == extent.stored_size ? FL_OK : refuse_member("the member is cut short", err);
}

static bool has_possible_sizes(fl_extent extent)
{
    return extent.offset <= INT64_MAX / 2 &&
           extent.size <= (int64_t)extent.stored_size * MAX_DEFLATE_RATIO &&
           extent.stored_size <= 2 * extent.size + UINT16_MAX;
}

/* The stored bytes go behind the value's place in the same buffer, so the caller's budget counts
 * them and steady reading allocates nothing large. A member whose two sizes are equal is nearly
 * always stored, and needs no second place. */
static fl_status unpack(fl_object object, fl_extent extent, fl_buffer *bytes, fl_error *err)
{
    size_t size = (size_t)extent.size, start = size == extent.stored_size ? 0 : size;
    for (;; start = size) {
        const uint8_t *stored;
        int method;
        FL_TRY(fl_buffer_resize(bytes, start + first_read_size(extent), err));
        FL_TRY(read_stored(object, extent, bytes->data + start, &stored, &method, err));
        if (method == STORED && size == extent.stored_size) {
            memmove(bytes->data, stored, size);
            return FL_OK;
        }
        if (method != DEFLATED)
            return refuse_member("the member's two headers disagree", err);
        /* Some programs write no stream at all for an empty file. */
        if (start == size)
            return size > 0 ? inflate(stored, extent, bytes->data, err) : FL_OK;
    }
}

static fl_status read_member(const fl_container *container, fl_object object, fl_extent extent,
                             fl_buffer *bytes, fl_error *err)
{
    (void)container;
    if (extent.skipped == 0)
        return fl_zip_fail_absent((fl_zip_absence)extent.detail, err);
    if (!has_possible_sizes(extent))
        return refuse_member("the member's sizes are impossible", err);
    FL_TRY(unpack(object, extent, bytes, err));
    bytes->size = (size_t)extent.size;
    if (libdeflate_crc32(0, bytes->data, bytes->size) != extent.detail)
        return refuse_member("the member's CRC is wrong", err);
    return FL_OK;
}

static fl_status find_plain(fl_object object, fl_extent extent, int64_t *offset, fl_error *err)
{
    *offset = -1;
    if (extent.stored_size != FL_MIN(extent.size, UINT32_MAX) || extent.offset > INT64_MAX / 2 ||
        extent.size > INT64_MAX / 4)
        return FL_OK;
    uint8_t header[UINT16_MAX];
    size_t got, header_size;
    int method;
    FL_TRY(fl_object_read(object, extent.offset, header, extent.skipped & UINT16_MAX, &got, err));
    FL_TRY(parse_local_header((fl_bytes){header, got}, extent, &method, &header_size, err));
    if (method == STORED)
        *offset = extent.offset + (int64_t)header_size;
    return FL_OK;
}

const fl_container_type fl_container_zip = {.name = "zip",
                                            .noun = "zip file",
                                            .hash_index = fl_zip_hash_index,
                                            .read = read_member,
                                            .find_plain = find_plain};
