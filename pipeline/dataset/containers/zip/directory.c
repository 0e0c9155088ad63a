/* Finding and parsing a zip file's central directory. Sizes and CRCs are taken from it alone, so
 * data descriptors need no reading. The numbers added to a record are its fields' offsets. */
#include <errno.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>

#include <libdeflate.h>
#include <utf8proc.h>
#include <xxhash.h>

#include "pipeline/dataset/containers/zip/zip.h"
#include "pipeline/storage/names.h"

enum {
    END_BYTES = FL_ZIP_END_BYTES,
    LOCATOR_BYTES = 20,
    END64_BYTES = 56,
    CENTRAL_HEADER_BYTES = 46
};
enum { TAIL_BYTES = END64_BYTES + LOCATOR_BYTES + END_BYTES + UINT16_MAX /* the comment */ };
enum { MAX_DIRECTORY_BYTES = INT32_MAX };
#define FOUR_GIB (INT64_C(1) << 32)

enum { FLAG_ENCRYPTED = 1, FLAG_UTF8 = 1 << 11, DOS_FOLDER = 0x10 };
enum { HOST_UNIX = 3, HOST_MACOS = 19 };
enum { EXTRA_ZIP64 = 1, EXTRA_UNICODE_PATH = 0x7075 };

typedef struct {
    fl_buffer bytes;
    int64_t offset;
    int64_t prepended; /* bytes before the archive that its offsets do not count */
    uint64_t count;
    bool is_zip64;
    bool offsets_wrap; /* it is over 4 GiB without ZIP64, as older versions of macOS write it */
} directory;

static fl_status refuse_corrupt(const char *reason, fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE, "the zip file is corrupt: %s; copy it again", reason);
}

static fl_status refuse_split(fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "the zip file is one part of a split archive; join the parts with "
                   "`zip -s 0 NAME.zip --out whole.zip`");
}

/* The end of the file */

/* A comment may hold the signature too, so a record whose comment ends with the file is preferred
 * to one that other bytes follow. */
static const uint8_t *find_end(fl_bytes tail)
{
    const uint8_t *found = NULL;
    for (size_t left = END_BYTES; left <= tail.size; left++) {
        const uint8_t *end = tail.data + tail.size - left;
        if (memcmp(end, "PK\5\6", 4) != 0)
            continue;
        size_t size = END_BYTES + fl_zip_number(end + 20, 2);
        if (size == left)
            return end;
        if (size < left && !found)
            found = end;
    }
    return found;
}

static fl_status starts_with(fl_object object, const char *signature, bool *does, fl_error *err)
{
    char start[4] = "";
    FL_TRY(fl_object_read(object, 0, start, sizeof start, &(size_t){0}, err));
    *does = memcmp(start, signature, sizeof start) == 0;
    return FL_OK;
}

static fl_status refuse_without_end(fl_object object, fl_error *err)
{
    bool is_split;
    FL_TRY(starts_with(object, "PK\7\10", &is_split, err));
    if (is_split)
        return refuse_split(err);
    return fl_fail(err, FL_ERR_VALUE,
                   "the zip file is truncated, or it is none: it has no central directory at its "
                   "end; copy it again");
}

/* What was prepended is a program or a script. If it is a member instead, the directory is not this
 * file's: it may be that of a zip file within one that was cut, which has other samples. */
static fl_status check_prepended(fl_object object, directory *found, fl_error *err)
{
    bool is_member = false;
    if (found->prepended > 0)
        FL_TRY(starts_with(object, "PK\3\4", &is_member, err));
    if (!is_member)
        return FL_OK;
    if (found->is_zip64 || found->prepended % FOUR_GIB != 0)
        return refuse_corrupt("it is truncated, or bytes were put into it", err);
    found->offsets_wrap = true;
    found->prepended = 0;
    return FL_OK;
}

/* Finds where the directory lies, and then replaces the tail in `found->bytes` by it. */
static fl_status read_directory(fl_object object, int64_t file_size, directory *found,
                                fl_error *err)
{
    int64_t tail_offset = FL_MAX(file_size - TAIL_BYTES, 0);
    FL_TRY(fl_object_read_range(object, tail_offset, file_size - tail_offset, &found->bytes, err));
    const uint8_t *tail = found->bytes.data, *end = find_end(fl_buffer_bytes(&found->bytes));
    if (!end)
        return refuse_without_end(object, err);
    uint64_t disk = fl_zip_number(end + 4, 2), size = fl_zip_number(end + 12, 4),
             offset = fl_zip_number(end + 16, 4);
    found->count = fl_zip_number(end + 10, 2);
    found->is_zip64 =
        end - tail >= END64_BYTES + LOCATOR_BYTES && memcmp(end - LOCATOR_BYTES, "PK\6\7", 4) == 0;
    if (found->is_zip64) {
        end -= END64_BYTES + LOCATOR_BYTES;
        if (memcmp(end, "PK\6\6", 4) != 0)
            return refuse_corrupt("its ZIP64 record is lost, or its directory is encrypted", err);
        disk = fl_zip_number(end + 16, 4);
        found->count = fl_zip_number(end + 32, 8);
        size = fl_zip_number(end + 40, 8);
        offset = fl_zip_number(end + 48, 8);
    }
    if (disk != 0)
        return refuse_split(err);
    uint64_t end_offset = (uint64_t)(tail_offset + (end - tail));
    if (size > end_offset || offset > end_offset - size)
        return refuse_corrupt("bytes are missing before its central directory", err);
    if (size > MAX_DIRECTORY_BYTES)
        return fl_fail(err, FL_ERR_VALUE,
                       "the zip file's central directory has %llu bytes, over the limit of 2 GiB",
                       (unsigned long long)size);
    found->offset = (int64_t)(end_offset - size);
    found->prepended = found->offset - (int64_t)offset;
    FL_TRY(check_prepended(object, found, err));
    return fl_object_read_range(object, found->offset, (int64_t)size, &found->bytes, err);
}

static uint64_t hash_of(const directory *found)
{
    return XXH3_64bits_withSeed(found->bytes.data, found->bytes.size, (uint64_t)found->offset);
}

fl_status fl_zip_hash_index(const fl_container *container, fl_object object, uint64_t *hash,
                            fl_error *err)
{
    (void)container;
    fl_object_info info;
    FL_TRY(fl_object_describe(object, &info, err));
    directory found = {0};
    fl_status status = read_directory(object, info.size, &found, err);
    *hash = hash_of(&found);
    fl_buffer_free(&found.bytes);
    return status;
}

/* A member's header */

typedef struct {
    fl_object object;
    directory directory;
    fl_zip_index *index;
    iconv_t from_cp437; /* NULL until it is needed */
    fl_buffer target;
    int64_t reached; /* the previous member ends here at the earliest */
} parser;

typedef struct {
    fl_bytes name, extras;
    bool says_utf8, is_from_unix;
} header;

/* Its data is NULL if there is none. */
static fl_bytes find_extra(fl_bytes extras, uint64_t id)
{
    for (size_t at = 0, size; at + 4 <= extras.size; at += 4 + size) {
        size = fl_zip_number(extras.data + at + 2, 2);
        if (fl_zip_number(extras.data + at, 2) == id && size <= extras.size - at - 4)
            return (fl_bytes){extras.data + at + 4, size};
    }
    return (fl_bytes){0};
}

/* A field of all ones has its value in the next eight bytes of the ZIP64 extra field. */
static int64_t widen(const uint8_t *field, fl_bytes *zip64)
{
    uint64_t value = fl_zip_number(field, 4);
    if (value == UINT32_MAX && zip64->size >= 8) {
        value = fl_zip_number(zip64->data, 8);
        *zip64 = (fl_bytes){zip64->data + 8, zip64->size - 8};
    }
    return (int64_t)FL_MIN(value, (uint64_t)INT64_MAX / 4); /* so that sums cannot overflow */
}

static bool is_utf8(fl_bytes text)
{
    utf8proc_ssize_t length = 0;
    for (size_t at = 0; at < text.size && length >= 0; at += (size_t)length)
        length = utf8proc_iterate(text.data + at, (utf8proc_ssize_t)(text.size - at),
                                  &(utf8proc_int32_t){0});
    return length >= 0;
}

static fl_status refuse_long_name(fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE, "a name in the zip file is over %d bytes long", PATH_MAX - 1);
}

static fl_status convert_cp437(parser *p, fl_bytes name, char path[PATH_MAX], fl_error *err)
{
    if (!p->from_cp437) {
        iconv_t converter = iconv_open("UTF-8", "CP437");
        if ((intptr_t)converter == -1)
            return errno == ENOMEM
                       ? fl_fail_memory(err)
                       : fl_fail(err, FL_ERR_VALUE,
                                 "the zip file has names in code page 437, which this system's "
                                 "iconv lacks; install glibc's gconv modules");
        p->from_cp437 = converter;
    }
    char *in = (char *)name.data, *out = path;
    if (iconv(p->from_cp437, &in, &name.size, &out, &(size_t){PATH_MAX - 1}) == (size_t)-1)
        return refuse_long_name(err);
    *out = '\0';
    fl_zip_index *index = p->index;
    if (!index->cp437_name && !(index->cp437_name = fl_arena_text(&index->arena, path, out - path)))
        return fl_fail_memory(err);
    return FL_OK;
}

/* The format has names in code page 437 unless a flag says UTF-8, but macOS and Info-ZIP write the
 * file system's bytes without the flag. */
static fl_status decode_name(parser *p, const header *h, char path[PATH_MAX], fl_error *err)
{
    fl_bytes name = h->name, unicode = find_extra(h->extras, EXTRA_UNICODE_PATH);
    if (unicode.size > 5 && unicode.data[0] == 1 &&
        fl_zip_number(unicode.data + 1, 4) == libdeflate_crc32(0, name.data, name.size))
        name = (fl_bytes){unicode.data + 5, unicode.size - 5};
    if (name.size >= PATH_MAX)
        return refuse_long_name(err);
    if (memchr(name.data, '\0', name.size))
        return refuse_corrupt("a member's name has a NUL in it", err);
    bool is_cp437 = !h->says_utf8 && !h->is_from_unix && !is_utf8(name);
    if (is_cp437)
        FL_TRY(convert_cp437(p, name, path, err));
    else
        *(char *)mempcpy(path, name.data, name.size) = '\0';
    /* Beside slashes, a backslash may be part of a Unix name, or half of a character in one of
     * Windows' other code pages. */
    if (!strchr(path, '/') || !(is_cp437 || h->is_from_unix))
        fl_name_use_slashes(path);
    return FL_OK;
}

/* A link's contents are its target. One that cannot be read is a broken link. */
static fl_status read_target(parser *p, fl_zip_entry *link, fl_error *err)
{
    fl_extent extent;
    link->target = "";
    if (link->size >= PATH_MAX || fl_zip_extent(link, &extent, err) != FL_OK)
        return FL_OK;
    fl_status status = fl_container_zip.read(NULL, p->object, extent, &p->target, err);
    if (status != FL_OK)
        return status == FL_ERR_BAD_SAMPLE ? FL_OK : status;
    link->target = fl_arena_text(&p->index->arena, (const char *)p->target.data, p->target.size);
    return link->target ? FL_OK : fl_fail_memory(err);
}

static fl_zip_kind kind_of(const header *h, uint64_t attributes, const char *path, int64_t size)
{
    mode_t mode = h->is_from_unix ? (mode_t)(attributes >> 16) : 0;
    if (!*path || path[strlen(path) - 1] == '/' ||
        (size == 0 && (S_ISDIR(mode) || attributes & DOS_FOLDER)))
        return FL_ZIP_FOLDER;
    return S_ISLNK(mode) ? FL_ZIP_LINK : FL_ZIP_FILE;
}

/* Takes one header off the front of `rest`. */
static fl_status add_member(parser *p, fl_bytes *rest, fl_error *err)
{
    const uint8_t *at = rest->data;
    if (rest->size < CENTRAL_HEADER_BYTES || memcmp(at, "PK\1\2", 4) != 0)
        return refuse_corrupt("its central directory is damaged", err);
    size_t name_size = fl_zip_number(at + 28, 2), extras_size = fl_zip_number(at + 30, 2);
    size_t size = CENTRAL_HEADER_BYTES + name_size + extras_size + fl_zip_number(at + 32, 2);
    if (size > rest->size)
        return refuse_corrupt("its central directory is damaged", err);
    *rest = (fl_bytes){at + size, rest->size - size};

    uint64_t flags = fl_zip_number(at + 8, 2);
    header h = {.name = {at + CENTRAL_HEADER_BYTES, name_size},
                .extras = {at + CENTRAL_HEADER_BYTES + name_size, extras_size},
                .says_utf8 = flags & FLAG_UTF8,
                .is_from_unix = at[5] == HOST_UNIX || at[5] == HOST_MACOS};
    fl_zip_entry entry = {.crc = (uint32_t)fl_zip_number(at + 16, 4),
                          .header_size =
                              (uint32_t)(FL_ZIP_LOCAL_HEADER_BYTES + name_size + extras_size),
                          .method = (uint16_t)fl_zip_number(at + 10, 2),
                          .name_hash = fl_zip_hash_name(h.name),
                          .is_encrypted = flags & FLAG_ENCRYPTED};
    fl_bytes zip64 = find_extra(h.extras, EXTRA_ZIP64);
    entry.size = widen(at + 24, &zip64);
    entry.stored_size = widen(at + 20, &zip64);
    entry.offset = widen(at + 42, &zip64) + p->directory.prepended;
    if (p->directory.offsets_wrap)
        entry.offset = p->reached + (uint32_t)(entry.offset - p->reached);
    p->reached = entry.offset + FL_ZIP_LOCAL_HEADER_BYTES + entry.stored_size;
    if (p->reached > p->directory.offset)
        return refuse_corrupt("a member lies outside it", err);

    char path[PATH_MAX];
    FL_TRY(decode_name(p, &h, path, err));
    entry.kind = kind_of(&h, fl_zip_number(at + 38, 4), path, entry.size);
    if (entry.kind == FL_ZIP_LINK)
        FL_TRY(read_target(p, &entry, err));
    return fl_zip_index_add(p->index, path, entry, err);
}

/* The whole */

static bool is_workbook(const fl_zip_index *index)
{
    /* Excel's, LibreOffice's and Numbers'. */
    static const char *const marks[][2] = {{"[Content_Types].xml", "xl"},
                                           {"mimetype", "content.xml"},
                                           {"Index/Document.iwa", "Metadata"}};
    fl_zip_absence absence;
    for (size_t i = 0; i < FL_COUNT(marks); i++)
        if (fl_zip_look_up(index, 0, marks[i][0], &absence) &&
            fl_zip_look_up(index, 0, marks[i][1], &absence))
            return true;
    return false;
}

static fl_status parse(parser *p, int64_t size, fl_error *err)
{
    directory *found = &p->directory;
    FL_TRY(read_directory(p->object, size, found, err));
    p->index->hash = hash_of(found);
    FL_TRY(fl_zip_index_start(p->index, err));
    uint64_t count = 0;
    for (fl_bytes rest = fl_buffer_bytes(&found->bytes); rest.size > 0; count++)
        FL_TRY(add_member(p, &rest, err));
    /* Programs that do not write ZIP64 let the count wrap round, or stop it at its largest. */
    if (found->is_zip64
            ? count != found->count
            : (uint16_t)count != found->count && FL_MIN(count, UINT16_MAX) != found->count)
        return refuse_corrupt("its central directory has the wrong number of members", err);
    if (found->offsets_wrap && found->offset - p->reached >= FOUR_GIB)
        return fl_fail(err, FL_ERR_VALUE,
                       "the zip file has a member of over 4 GiB but no ZIP64 records, so the "
                       "others cannot be found; make it again with `zip -r -0`");
    fl_zip_index_finish(p->index);
    if (is_workbook(p->index))
        return fl_fail(err, FL_ERR_VALUE, "it is a workbook; save it as CSV");
    return FL_OK;
}

fl_status fl_zip_index_read(fl_object object, int64_t size, fl_zip_index *index, fl_error *err)
{
    parser p = {.object = object, .index = index};
    fl_status status = parse(&p, size, err);
    if (p.from_cp437)
        iconv_close(p.from_cp437);
    fl_buffer_free(&p.directory.bytes);
    fl_buffer_free(&p.target);
    return status;
}
