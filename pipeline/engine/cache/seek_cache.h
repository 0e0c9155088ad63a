/* Where seek indexes are kept between reads: in a daemon's memory by sample, and in the index cache
 * on disk by a hash of the JPEG's bytes.
 *
 *     memory --> disk --> walk the scan, and give the new index to both
 *
 * The hash makes an index serve any recipe, and any storage that the same bytes come from. What is
 * found on disk is not copied to memory, so that a host's daemons share one copy of it. The decoder
 * checks an index wherever it came from. */
#pragma once

#include "pipeline/dataset/listing/source.h"
#include "pipeline/engine/cache/sample_cache.h"
#include "pipeline/storage/record_cache.h"
#include "stages/decode/decoder.h"

/* Where and how the source's indexes are kept on disk. `default_size` counts if the recipe has no
 * source.index_cache_size, and is likewise -1 if it is not given. */
fl_record_cache_opts fl_seek_cache_opts(const fl_source_opts *source, int64_t default_size,
                                        const fl_log *log);

/* Below this, checking and following an index costs more than it saves. */
static inline bool fl_seek_pays_off(fl_size image)
{
    return (int64_t)image.height * image.width >= 64 * 64;
}

/* Either may be NULL. Any thread may use them. */
typedef struct {
    fl_sample_cache *memory;
    fl_record_cache *disk;
} fl_seek_cache;

/* What a read of the sample's image needs to find its index, or else to make it. */
fl_seek fl_seek_cache_start(fl_seek_cache cache, int64_t sample, const fl_kernels *kernels);

/* After the read: keeps the index if it is new, wherever there is room. */
void fl_seek_cache_finish(fl_seek_cache cache, int64_t sample, const fl_seek *seek);
