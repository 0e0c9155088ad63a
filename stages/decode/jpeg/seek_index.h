/* A JPEG's seek points, with what proves them right: a hash of the file, and their own checksum.
 * Indexes come back from memory and from disk, and each is checked here every time it is used. */
#pragma once

#include "kernels/jpeg/scan.h"
#include "stages/decode/decoder.h"

/* In the host's byte order. */
typedef struct {
    uint64_t file_hash[2];
    uint64_t checksum; /* of the points, seeded with the file's hash */
    fl_seek_point points[];
} fl_seek_index;

/* Sets the checksum of an index of `size` bytes. */
void fl_seek_index_seal(fl_seek_index *index, size_t size);

/* Hashes the file, and leaves in `seek->index` a sound index of it, or else nothing and gives
 * false. One that has to be loaded goes into `memory`. */
bool fl_seek_index_find(fl_seek *seek, fl_bytes file, const fl_jpeg *jpeg, fl_buffer *memory);

/* After that has failed. False if the scan has a flaw, and when out of memory. */
bool fl_seek_index_make(fl_seek *seek, const fl_scan *scan, fl_buffer *memory);

static inline const fl_seek_point *fl_seek_index_points(const fl_seek *seek)
{
    return ((const fl_seek_index *)seek->index.data)->points;
}
