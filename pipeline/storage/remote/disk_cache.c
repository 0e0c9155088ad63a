#include "pipeline/storage/remote/disk_cache.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <xxhash.h>
/* Where the library has it, this header switches to its AVX2 code, which gives the same hashes. */
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include "pipeline/storage/files.h"
#include "pipeline/storage/local.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

/* The format's version is in the name, so that two releases never fight over one file. */
#define FILE_NAME "blocks-1.cache"

enum { PAGE = 4096, BUCKET_BYTES = 512, BYTES_PER_WRITE = 8 * FL_CACHE_BLOCK, OPEN_TRIES = 8 };

/* In the host's byte order. */
typedef struct {
    char magic[8];
    int64_t size;
    uint64_t head; /* all the bytes ever stored; the next go to this place modulo the ring's size */
} file_header;

typedef struct {
    uint64_t tag;         /* of the object and the offset */
    fl_cache_entry entry; /* its `end` is `head` just after the block, or 0 in an empty slot */
} slot;

enum { SLOTS = BUCKET_BYTES / sizeof(slot), BUCKETS_PER_PAGE = PAGE / BUCKET_BYTES };

/* A copy of one page of the index. */
typedef struct {
    int64_t offset; /* 0 until it has been read */
    union {
        slot slots[SLOTS];
        uint8_t bytes[BUCKET_BYTES];
    } buckets[BUCKETS_PER_PAGE];
} index_page;

struct fl_disk_cache {
    int file;
    int64_t size, ring_offset;
    uint64_t index_pages, ring_size, first_head;
    _Atomic uint64_t last_head;
    pthread_mutex_t write_lock; /* the file's lock excludes only other processes */
    int64_t locked_out_until;   /* under that lock */
};

static const file_header blank_header = {.magic = "FLCACHE"};

static bool read_exactly(int file, int64_t offset, void *out, size_t size)
{
    return TEMP_FAILURE_RETRY(pread(file, out, size, offset)) == (ssize_t)size;
}

static fl_status write_at(int file, int64_t offset, const void *bytes, size_t size, fl_error *err)
{
    return fl_local_write(file, offset, (fl_bytes){bytes, size}, err);
}

/* Opening */

/* A small cache has a slot for every kilobyte, so that tiny objects can fill it. A large one has
 * fewer, since its index would not stay in memory. */
static void lay_out(fl_disk_cache *cache, const file_header *header)
{
    int64_t slots = FL_MAX(header->size / 8192, FL_MIN(header->size / 1024, 1 << 21));
    cache->size = header->size;
    cache->index_pages = (uint64_t)slots / SLOTS / BUCKETS_PER_PAGE;
    cache->ring_offset = PAGE + (int64_t)cache->index_pages * PAGE;
    cache->ring_size = (uint64_t)(cache->size - cache->ring_offset);
    cache->first_head = header->head;
    cache->last_head = header->head;
}

/* With the file locked. Leaves the cache's size 0 if the file has to be opened again. */
static fl_status adopt_file(fl_disk_cache *cache, const char *path, int64_t size, fl_error *err)
{
    struct stat about;
    if (fstat(cache->file, &about) != 0)
        return fl_fail_with_errno(err);
    if (about.st_nlink == 0)
        return FL_OK;
    file_header header = blank_header;
    if (about.st_size == 0) {
        header.size = size ? size : FL_DEFAULT_CACHE_SIZE;
        FL_TRY(write_at(cache->file, 0, &header, sizeof header, err));
    } else if (!read_exactly(cache->file, 0, &header, sizeof header) ||
               memcmp(header.magic, blank_header.magic, sizeof header.magic) != 0 ||
               header.size < FL_MIN_CACHE_SIZE || (size && header.size != size)) {
        /* Daemons that have the old file open go on using it. */
        return unlink(path) == 0 ? FL_OK : fl_fail_with_errno(err);
    }
    lay_out(cache, &header);
    return FL_OK;
}

static fl_status open_file(fl_disk_cache *cache, const char *folder, int64_t size, fl_error *err)
{
    char path[PATH_MAX];
    FL_TRY(fl_name_path(folder, FILE_NAME, path, err));
    fl_local_make_folders_of(path);
    for (int tries = 0; tries < OPEN_TRIES; tries++) {
        fl_close(&cache->file);
        if ((cache->file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) < 0)
            return fl_fail_with_errno(err);
        FL_TRY(fl_local_lock(cache->file, err));
        FL_TRY(adopt_file(cache, path, size, err));
        flock(cache->file, LOCK_UN);
        if (cache->size > 0) {
            posix_fadvise(cache->file, 0, 0, POSIX_FADV_RANDOM);
            return FL_OK;
        }
    }
    return fl_fail(err, FL_ERR_IO, "other daemons keep giving it another size");
}

fl_status fl_disk_cache_open(const char *folder, int64_t size, fl_disk_cache **cache, fl_error *err)
{
    assert(size == 0 || size >= FL_MIN_CACHE_SIZE);
    if (!(*cache = malloc(sizeof **cache)))
        return fl_fail_memory(err);
    **cache = (fl_disk_cache){.file = -1, .write_lock = PTHREAD_MUTEX_INITIALIZER};
    fl_status status = open_file(*cache, folder, size, err);
    if (status != FL_OK)
        fl_disk_cache_close(cache);
    return status;
}

void fl_disk_cache_close(fl_disk_cache **cache)
{
    if (*cache)
        fl_close(&(*cache)->file);
    free(*cache);
    *cache = NULL;
}

int64_t fl_disk_cache_size(const fl_disk_cache *cache)
{
    return cache->size;
}

bool fl_disk_cache_has_overflowed(const fl_disk_cache *cache)
{
    return cache->last_head - cache->first_head > cache->ring_size;
}

/* The index */

static uint64_t tag_of(fl_block_key key)
{
    assert(key.offset % FL_CACHE_BLOCK == 0);
    return XXH3_64bits_withSeed(&key.offset, sizeof key.offset, key.object);
}

static uint64_t checksum_of(fl_block_key key, const uint8_t *block, size_t size)
{
    return XXH3_64bits_withSeed(block, size, XXH3_64bits(&key, sizeof key));
}

/* Neighboring blocks have their buckets on one page, so a sample costs one page of the index. */
static int64_t find_bucket(const fl_disk_cache *cache, fl_block_key key)
{
    uint64_t block = (uint64_t)key.offset / FL_CACHE_BLOCK;
    key.offset -= (int64_t)(block % BUCKETS_PER_PAGE) * FL_CACHE_BLOCK;
    uint64_t hash = tag_of(key);
    return PAGE + (int64_t)(hash / BUCKETS_PER_PAGE % cache->index_pages * PAGE +
                            (hash + block) % BUCKETS_PER_PAGE * BUCKET_BYTES);
}

static bool is_on_page(const index_page *page, int64_t bucket)
{
    return page->offset == bucket - bucket % PAGE;
}

/* Gives the block's slot, or else its bucket's oldest. It reads their page unless it has that. */
static slot *find_slot(const fl_disk_cache *cache, fl_block_key key, index_page *page)
{
    int64_t bucket = find_bucket(cache, key);
    if (!is_on_page(page, bucket)) {
        *page = (index_page){bucket - bucket % PAGE}; /* what lies beyond the file's end is empty */
        read_exactly(cache->file, page->offset, page->buckets, PAGE);
    }
    uint64_t tag = tag_of(key);
    slot *slots = page->buckets[bucket % PAGE / BUCKET_BYTES].slots, *best = slots;
    for (slot *other = slots + 1; other < slots + SLOTS && best->tag != tag; other++)
        if (other->tag == tag || other->entry.end < best->entry.end)
            best = other;
    return best;
}

static uint64_t read_head(fl_disk_cache *cache)
{
    uint64_t head;
    if (read_exactly(cache->file, offsetof(file_header, head), &head, sizeof head))
        cache->last_head = head;
    return cache->last_head;
}

static int64_t offset_in_file(const fl_disk_cache *cache, uint64_t place)
{
    return cache->ring_offset + (int64_t)(place % cache->ring_size);
}

static bool may_be_overwritten(const fl_disk_cache *cache, fl_cache_entry entry)
{
    return cache->last_head + FL_CACHE_BLOCK > entry.end + cache->ring_size;
}

fl_block_set fl_disk_cache_find(fl_disk_cache *cache, fl_block_key first, fl_block_set wanted,
                                fl_cache_entry *entries)
{
    index_page page;
    page.offset = 0;
    fl_block_set found = 0;
    for (; wanted; wanted &= wanted - 1) {
        int i = __builtin_ctzll(wanted);
        fl_block_key key = first;
        key.offset += (int64_t)i * FL_CACHE_BLOCK;
        const slot *s = find_slot(cache, key, &page);
        if (s->tag == tag_of(key) && !may_be_overwritten(cache, s->entry)) {
            entries[i] = s->entry;
            found |= (fl_block_set)1 << i;
        }
    }
    return found;
}

bool fl_disk_cache_may_have(fl_disk_cache *cache, fl_block_key key)
{
    fl_cache_entry entry;
    if (!fl_disk_cache_find(cache, key, 1, &entry))
        return false;
    read_head(cache);
    return !may_be_overwritten(cache, entry);
}

bool fl_disk_cache_read(const fl_disk_cache *cache, fl_block_key key, fl_cache_entry entry,
                        uint8_t *out, size_t size)
{
    assert(size > 0 && size <= FL_CACHE_BLOCK);
    return read_exactly(cache->file, offset_in_file(cache, entry.end - size), out, size) &&
           checksum_of(key, out, size) == entry.checksum;
}

/* Storing */

/* With both locks held. The blocks lie in one piece, so the ring's last bytes may stay unused. */
static fl_status append(fl_disk_cache *cache, fl_block_key key, fl_bytes blocks, fl_error *err)
{
    uint64_t start = read_head(cache), room = cache->ring_size - start % cache->ring_size;
    start += blocks.size > room ? room : 0;
    uint64_t head = start + blocks.size;
    FL_TRY(write_at(cache->file, offset_in_file(cache, start), blocks.data, blocks.size, err));
    FL_TRY(write_at(cache->file, offsetof(file_header, head), &head, sizeof head, err));
    cache->last_head = head;
    index_page page;
    page.offset = 0;
    for (size_t done = 0; done < blocks.size;) {
        size_t size = FL_MIN(blocks.size - done, FL_CACHE_BLOCK);
        *find_slot(cache, key, &page) =
            (slot){tag_of(key), {checksum_of(key, blocks.data + done, size), start + done + size}};
        done += size;
        key.offset += FL_CACHE_BLOCK;
        if (done == blocks.size || !is_on_page(&page, find_bucket(cache, key)))
            FL_TRY(write_at(cache->file, page.offset, page.buckets, PAGE, err));
    }
    return FL_OK;
}

static fl_status lock_and_append(fl_disk_cache *cache, fl_block_key key, fl_bytes blocks,
                                 fl_error *err)
{
    if (fl_now() < cache->locked_out_until)
        return FL_OK;
    if (fl_local_lock(cache->file, err) != FL_OK) {
        cache->locked_out_until = fl_now() + 30 * FL_SECOND;
        return err->status;
    }
    fl_status status = append(cache, key, blocks, err);
    flock(cache->file, LOCK_UN);
    return status;
}

fl_status fl_disk_cache_put(fl_disk_cache *cache, fl_block_key key, fl_bytes blocks, fl_error *err)
{
    for (size_t done = 0; done < blocks.size; done += BYTES_PER_WRITE) {
        fl_bytes part = {blocks.data + done, FL_MIN(blocks.size - done, BYTES_PER_WRITE)};
        pthread_mutex_lock(&cache->write_lock);
        fl_status status = lock_and_append(cache, key, part, err);
        pthread_mutex_unlock(&cache->write_lock);
        FL_TRY(status);
        key.offset += BYTES_PER_WRITE;
    }
    return FL_OK;
}
