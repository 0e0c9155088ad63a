#include "stages/decode/jpeg/seek_index.h"

#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h> /* the same hashes, by vector code */
#endif

#include "kernels/jpeg/points.h"

static size_t size_for(const fl_jpeg *jpeg)
{
    return sizeof(fl_seek_index) + sizeof(fl_seek_point) * fl_jpeg_point_count(jpeg);
}

static uint64_t checksum_of(const fl_seek_index *index, size_t size)
{
    return XXH3_64bits_withSeed(index->points, size - sizeof *index,
                                index->file_hash[0] + FL_SEEK_INDEX_VERSION);
}

void fl_seek_index_seal(fl_seek_index *index, size_t size)
{
    index->checksum = checksum_of(index, size);
}

static bool is_sound(fl_bytes bytes, size_t size, const fl_seek *seek)
{
    const fl_seek_index *index = (const fl_seek_index *)bytes.data;
    return bytes.size == size &&
           memcmp(index->file_hash, seek->file_hash, sizeof index->file_hash) == 0 &&
           index->checksum == checksum_of(index, size);
}

bool fl_seek_index_find(fl_seek *seek, fl_bytes file, const fl_jpeg *jpeg, fl_buffer *memory)
{
    XXH128_hash_t hash = XXH3_128bits(file.data, file.size);
    seek->file_hash[0] = hash.low64;
    seek->file_hash[1] = hash.high64;
    size_t size = size_for(jpeg);
    if (is_sound(seek->index, size, seek))
        return true;
    seek->loaded = seek->load && fl_buffer_resize(memory, size, &(fl_error){0}) == FL_OK &&
                   seek->load(seek->context, seek->file_hash[0], memory->data, size) &&
                   is_sound(fl_buffer_bytes(memory), size, seek);
    seek->index = seek->loaded ? fl_buffer_bytes(memory) : (fl_bytes){0};
    return seek->loaded;
}

bool fl_seek_index_make(fl_seek *seek, const fl_scan *scan, fl_buffer *memory)
{
    if (fl_buffer_resize(memory, size_for(scan->jpeg), &(fl_error){0}) != FL_OK)
        return false;
    fl_seek_index *index = (fl_seek_index *)memory->data;
    if (!fl_points_find(seek->kernels, scan, index->points))
        return false;
    memcpy(index->file_hash, seek->file_hash, sizeof index->file_hash);
    fl_seek_index_seal(index, memory->size);
    seek->index = fl_buffer_bytes(memory);
    return seek->made = true;
}
