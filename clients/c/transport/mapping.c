#include "clients/c/transport/mapping.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/buffer.h"
#include "pipeline/protocol/lease.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

/* The kernel rounds the length of the lease's mapping up to a page. */
enum { LEASE_BYTES = 1 };

static size_t pages_in(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (size + page - 1) / page;
}

/* Finding what the trainer has written */

/* Bits of an entry of /proc/self/pagemap, which has one for each page. */
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_PRESENT (UINT64_C(1) << 63)

static bool is_private_copy(uint64_t entry)
{
    return (entry & (PAGE_PRESENT | PAGE_SWAPPED)) && !(entry & PAGE_OF_FILE);
}

/* False also if the kernel will not say. A sandbox may answer with zeros, so at least one page must
 * be reported as the file's. */
static bool is_unwritten(const fl_slot_mapping *mapping)
{
    uint64_t entries[2048], seen = 0;
    size_t first = pages_in((uintptr_t)mapping->data), end = first + pages_in(mapping->size);
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    bool unwritten = pagemap >= 0;
    for (size_t page = first; unwritten && page < end; page += FL_COUNT(entries)) {
        size_t count = FL_MIN(end - page, FL_COUNT(entries)), bytes = count * sizeof *entries;
        unwritten =
            pread(pagemap, entries, bytes, (off_t)(page * sizeof *entries)) == (ssize_t)bytes;
        for (size_t i = 0; unwritten && i < count; i++) {
            unwritten = !is_private_copy(entries[i]);
            seen |= entries[i];
        }
    }
    fl_close(&pagemap);
    return unwritten && (seen & PAGE_OF_FILE);
}

/* Keeping mappings */

static void end_lease(fl_slot_mapping *mapping)
{
    if (mapping->lease)
        munmap(mapping->lease, LEASE_BYTES);
    mapping->lease = NULL;
}

void fl_slot_unmap(fl_slot_mapping *mapping)
{
    end_lease(mapping);
    if (mapping->data)
        munmap(mapping->data, mapping->size);
    mapping->data = NULL;
}

static fl_slot_mapping remove_kept(fl_kept_mappings *kept, int index)
{
    fl_slot_mapping mapping = kept->at[index];
    memmove(kept->at + index, kept->at + index + 1, (--kept->count - index) * sizeof mapping);
    return mapping;
}

static void unmap_oldest(fl_kept_mappings *kept)
{
    fl_slot_mapping oldest = remove_kept(kept, 0);
    fl_slot_unmap(&oldest);
}

void fl_kept_mappings_add(fl_kept_mappings *kept, fl_slot_mapping *mapping)
{
    if (!mapping->lease || !is_unwritten(mapping) ||
        madvise(mapping->data, mapping->size, MADV_DONTFORK) != 0) {
        fl_slot_unmap(mapping);
        return;
    }
    end_lease(mapping);
    if (kept->count == FL_MAX_KEPT_MAPPINGS)
        unmap_oldest(kept);
    mapping->kept_since = fl_now();
    kept->at[kept->count++] = *mapping;
    mapping->data = NULL;
}

void fl_kept_mappings_trim(fl_kept_mappings *kept, int64_t kept_before)
{
    while (kept->count > 0 && kept->at[0].kept_since < kept_before)
        unmap_oldest(kept);
}

/* Mapping a slot */

/* Its `data` is NULL if none of that file is large enough. */
static fl_slot_mapping take_kept(fl_kept_mappings *kept, const struct stat *file, size_t size)
{
    for (int i = 0; i < kept->count; i++) {
        if (kept->at[i].inode != file->st_ino || kept->at[i].device != file->st_dev)
            continue;
        fl_slot_mapping mapping = remove_kept(kept, i);
        if (pages_in(mapping.size) < pages_in(size) ||
            madvise(mapping.data, mapping.size, MADV_DOFORK) != 0)
            fl_slot_unmap(&mapping);
        return mapping;
    }
    return (fl_slot_mapping){0};
}

/* Spares the trainer the page faults. Linux maps 64 KiB around each read, and this costs a third of
 * what MAP_POPULATE does, which visits every page. */
static void fault_in(const volatile uint8_t *data, size_t size)
{
    enum { FAULT_AROUND_BYTES = 64 << 10 };
    for (size_t offset = 0; offset < size; offset += FAULT_AROUND_BYTES)
        (void)data[offset];
}

static fl_status map(int descriptor, size_t size, int protection, void **data, fl_error *err)
{
    void *mapped = mmap(NULL, size, protection, MAP_PRIVATE, descriptor, 0);
    if (mapped == MAP_FAILED)
        return fl_fail(err, FL_ERR_MEMORY, "cannot map %zu bytes of a batch: %m", size);
    *data = mapped;
    return FL_OK;
}

static fl_status map_anew(int descriptor, const struct stat *file, size_t size,
                          fl_slot_mapping *mapping, fl_error *err)
{
    void *data = NULL;
    FL_TRY(map(descriptor, size, PROT_READ | PROT_WRITE, &data, err));
    *mapping = (fl_slot_mapping){
        .data = data, .size = size, .device = file->st_dev, .inode = file->st_ino};
    fault_in(data, size);
    return FL_OK;
}

fl_status fl_slot_map(fl_kept_mappings *kept, int lease, size_t size, fl_slot_mapping *mapping,
                      fl_error *err)
{
    struct stat file;
    if (fstat(lease, &file) != 0 || (size_t)file.st_size < size)
        return fl_fail(err, FL_ERR_PROTOCOL, "a batch is larger than its shared memory");
    fl_status status = FL_OK;
    *mapping = take_kept(kept, &file, size);
    if (!mapping->data) {
        /* Release 0.1.0 lets only its own user open a slot again. */
        int unlocked = size >= FL_MIN_KEPT_BYTES ? fl_reopen_to_read(lease) : -1;
        if (unlocked < 0)
            return map_anew(lease, &file, size, mapping, err);
        status = map_anew(unlocked, &file, size, mapping, err);
        close(unlocked);
    }
    if (status == FL_OK)
        status = map(lease, LEASE_BYTES, PROT_NONE, &mapping->lease, err);
    if (status != FL_OK)
        fl_slot_unmap(mapping);
    return status;
}
