#include "pipeline/storage/record_file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "pipeline/storage/files.h"
#include "pipeline/storage/mapping.h"
#include "pipeline/support/thread.h"

enum { VERSION = 1, PAGE = 4096, SLOTS = 16, BYTES_PER_SLOT = 2048, PLACE_BITS = 40 };

#define PLACE_MASK ((UINT64_C(1) << PLACE_BITS) - 1)

/* Up to here, the places of the next records fit in a slot. After it, the file starts again. */
#define MAX_HEAD (PLACE_MASK * FL_RECORD_ALIGN - 2 * FL_MAX_RECORD_FILE)

/* In the host's byte order: to another kind of machine the version just looks wrong. */
typedef struct {
    char magic[8];
    int64_t version, limit;
    uint64_t head; /* the next record goes to this place, modulo the ring's size */
} file_header;

/* A slot is 0, or a key's tag above the place of its record, in units of FL_RECORD_ALIGN. */
typedef struct {
    uint64_t slots[SLOTS];
} bucket;

static file_header new_header(int64_t limit)
{
    return (file_header){"FLRECORD", VERSION, limit};
}

static bool read_header(const fl_record_file *file, file_header *header)
{
    file_header blank = new_header(0);
    return TEMP_FAILURE_RETRY(pread(file->descriptor, header, sizeof *header, 0)) ==
               sizeof *header &&
           memcmp(header, &blank, offsetof(file_header, limit)) == 0 &&
           header->limit >= FL_MIN_CACHE_SIZE && header->limit <= FL_MAX_RECORD_FILE &&
           header->head % FL_RECORD_ALIGN == 0 && header->head <= MAX_HEAD;
}

static fl_status write_header(const fl_record_file *file, const file_header *header, fl_error *err)
{
    return fl_local_write(file->descriptor, 0, (fl_bytes){(const uint8_t *)header, sizeof *header},
                          err);
}

/* With the file locked. Other processes may have it mapped, which mapping.h makes safe. */
static fl_status empty_file(const fl_record_file *file, int64_t limit, file_header *header,
                            fl_error *err)
{
    *header = new_header(limit);
    return ftruncate(file->descriptor, 0) == 0 ? write_header(file, header, err)
                                               : fl_fail_with_errno(err);
}

/* Opening */

static fl_status open_descriptor(fl_record_file *file, const char *path, int flags, fl_error *err)
{
    struct stat about;
    *file = (fl_record_file){open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600)};
    if (file->descriptor < 0 || fstat(file->descriptor, &about) != 0)
        return fl_fail_with_errno(err);
    posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_RANDOM);
    return S_ISREG(about.st_mode) ? FL_OK : fl_fail(err, FL_ERR_VALUE, "not a regular file");
}

static fl_status map_file(fl_record_file *file, const file_header *header, fl_error *err)
{
    uint64_t table_pages = header->limit / BYTES_PER_SLOT * sizeof(uint64_t) / PAGE;
    file->buckets = table_pages * PAGE / sizeof(bucket);
    file->ring_offset = PAGE + table_pages * PAGE;
    file->ring_size = header->limit / PAGE * PAGE - file->ring_offset;
    file->head = header->head;
    return fl_mapping_open(file->descriptor, header->limit, &file->mapping, err);
}

static bool suits(const fl_record_file *file, int64_t limit, file_header *header)
{
    return read_header(file, header) && (limit == 0 || limit == header->limit);
}

fl_status fl_record_file_open(fl_record_file *file, const char *path, int64_t limit, fl_error *err)
{
    assert(limit == 0 || (limit >= FL_MIN_CACHE_SIZE && limit <= FL_MAX_RECORD_FILE));
    char folders[PATH_MAX];
    snprintf(folders, sizeof folders, "%s", path);
    fl_local_make_folders_of(folders);
    FL_TRY(open_descriptor(file, path, O_RDWR | O_CREAT, err));
    file_header header;
    if (!suits(file, limit, &header)) {
        FL_TRY(fl_local_lock(file->descriptor, err));
        fl_status status = FL_OK;
        if (!suits(file, limit, &header)) /* another process may have been quicker */
            status = empty_file(file, limit ? limit : FL_DEFAULT_CACHE_SIZE, &header, err);
        flock(file->descriptor, LOCK_UN);
        FL_TRY(status);
    }
    return map_file(file, &header, err);
}

fl_status fl_record_file_open_to_read(fl_record_file *file, const char *path, fl_error *err)
{
    file_header header;
    FL_TRY(open_descriptor(file, path, O_RDONLY, err));
    if (!read_header(file, &header))
        return fl_fail(err, FL_ERR_VALUE, "it is damaged");
    return map_file(file, &header, err);
}

void fl_record_file_close(fl_record_file *file)
{
    fl_mapping_close(&file->mapping);
    fl_close(&file->descriptor);
}

/* Reading */

static uint64_t tag_of(uint64_t key)
{
    return FL_MAX(key >> PLACE_BITS, 1);
}

static uint64_t bucket_offset(const fl_record_file *file, uint64_t key)
{
    return PAGE + (key & PLACE_MASK) % file->buckets * sizeof(bucket);
}

static uint64_t record_offset(const fl_record_file *file, uint64_t place)
{
    return file->ring_offset + place % file->ring_size;
}

/* SLOTS if the key has none. */
static int find_slot(const bucket *b, uint64_t key)
{
    int i = 0;
    while (i < SLOTS && b->slots[i] >> PLACE_BITS != tag_of(key))
        i++;
    return i;
}

static bool copy_part(const fl_record_file *file, uint64_t offset, void *out, size_t size,
                      fl_bytes *absent)
{
    if (size > file->mapping.size - offset)
        return false;
    if (!absent)
        return TEMP_FAILURE_RETRY(pread(file->descriptor, out, size, (off_t)offset)) ==
               (ssize_t)size;
    fl_bytes part = {file->mapping.data + offset, size};
    if (!fl_mapping_is_resident(part)) {
        *absent = part;
        return false;
    }
    return fl_mapping_copy(part, out);
}

bool fl_record_file_read(const fl_record_file *file, uint64_t key, void *out, size_t size,
                         fl_bytes *absent)
{
    bucket b;
    if (!copy_part(file, bucket_offset(file, key), &b, sizeof b, absent))
        return false;
    int slot = find_slot(&b, key);
    return slot < SLOTS &&
           copy_part(file, record_offset(file, (b.slots[slot] & PLACE_MASK) * FL_RECORD_ALIGN), out,
                     size, absent);
}

void fl_record_file_read_ahead(const fl_record_file *file, int64_t from, int64_t to)
{
    enum { STEP = 128 << 10 }; /* Linux may ignore what one call asks for beyond this */
    while ((from = lseek(file->descriptor, from, SEEK_DATA)) >= 0 && from < to) {
        int64_t hole = lseek(file->descriptor, from, SEEK_HOLE), end = FL_MIN(hole, to);
        if (end <= from)
            return;
        for (; from < end; from += STEP)
            posix_fadvise(file->descriptor, from, FL_MIN(end - from, STEP), POSIX_FADV_WILLNEED);
        from = end;
    }
}

/* Writing */

/* The file is only a cache, and checkpoints may need the rest of the disk. */
static fl_status check_free_space(const fl_record_file *file, size_t size, fl_error *err)
{
    enum { SPARE_DIVISOR = 20 };
    const uint64_t most_spare = UINT64_C(10) << 30;
    struct statvfs disk;
    if (fstatvfs(file->descriptor, &disk) != 0 || disk.f_blocks == 0)
        return FL_OK;
    uint64_t spare = FL_MIN(disk.f_blocks / SPARE_DIVISOR * disk.f_frsize, most_spare);
    return disk.f_bavail * disk.f_frsize >= spare + size
               ? FL_OK
               : fl_fail(err, FL_ERR_IO, "its disk is nearly full");
}

/* Reads the header again, because anything may have happened to the file since the last time. */
static fl_status prepare_to_write(const fl_record_file *file, file_header *header, fl_error *err)
{
    struct stat about;
    if (fstat(file->descriptor, &about) == 0 && about.st_nlink == 0)
        return fl_fail(err, FL_ERR_MISSING, "it was deleted");
    if (!read_header(file, header))
        return empty_file(file, (int64_t)file->mapping.size, header, err);
    if (header->limit != (int64_t)file->mapping.size)
        return fl_fail(err, FL_ERR_VALUE, "another process has given it another size");
    return FL_OK;
}

/* Takes the key's own slot, or else an empty one, or else the oldest. */
static fl_status point_to(const fl_record_file *file, uint64_t key, uint64_t place, fl_error *err)
{
    bucket b = {0};
    int64_t offset = (int64_t)bucket_offset(file, key);
    if (TEMP_FAILURE_RETRY(pread(file->descriptor, &b, sizeof b, offset)) < 0)
        return fl_fail_with_errno(err);
    uint64_t slot = tag_of(key) << PLACE_BITS | (place / FL_RECORD_ALIGN & PLACE_MASK), oldest = 0;
    int own = find_slot(&b, key), chosen = own % SLOTS;
    for (int i = 0; own == SLOTS && i < SLOTS; i++) {
        uint64_t age = b.slots[i] ? (slot - b.slots[i]) & PLACE_MASK : UINT64_MAX;
        if (age > oldest) {
            oldest = age;
            chosen = i;
        }
    }
    return fl_local_write(file->descriptor, offset + chosen * (int64_t)sizeof slot,
                          (fl_bytes){(const uint8_t *)&slot, sizeof slot}, err);
}

static fl_status append(fl_record_file *file, const fl_record *records, size_t count, fl_bytes data,
                        fl_error *err)
{
    file_header header;
    FL_TRY(prepare_to_write(file, &header, err));
    FL_TRY(check_free_space(file, data.size, err));
    /* The records lie in one piece, so the ring's last bytes may stay unused. */
    uint64_t room = file->ring_size - header.head % file->ring_size;
    uint64_t place = header.head + (data.size > room ? room : 0);
    FL_TRY(fl_local_write(file->descriptor, (int64_t)record_offset(file, place), data, err));
    file->head = header.head = place + data.size;
    FL_TRY(write_header(file, &header, err));
    for (size_t i = 0; i < count; place += fl_record_padded(records[i++].size))
        FL_TRY(point_to(file, records[i].key, place, err));
    return FL_OK;
}

fl_status fl_record_file_append(fl_record_file *file, const fl_record *records, size_t count,
                                fl_bytes data, fl_error *err)
{
    assert(data.size <= file->ring_size && data.size % FL_RECORD_ALIGN == 0);
    FL_TRY(fl_local_lock(file->descriptor, err));
    fl_status status = append(file, records, count, data, err);
    flock(file->descriptor, LOCK_UN);
    return status;
}
