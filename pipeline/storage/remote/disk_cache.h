/* The disk cache keeps blocks of remote objects in one file, which a host's daemons share.
 *
 *     | header | index: buckets of slots | ring: the blocks, in the order of their arrival |
 *
 * New blocks overwrite the oldest, so the file never outgrows its size and nothing has to be
 * cleaned up. That order suits the window shuffle, which is soon done with whatever it has fetched.
 *
 * A slot has a block's place and its checksum, which covers the object's name and version too.
 * Nothing else is trusted. So readers take no lock, and a kill, a full disk, a power cut or a
 * writer that overtakes a reader can only cause a miss. Any thread may call these functions. */
#pragma once

#include <stdbool.h>

#include "pipeline/storage/local.h"

/* A read fetches whole blocks. Larger ones would waste more at both ends of each sample, and
 * smaller ones would cost more system calls. */
enum { FL_CACHE_BLOCK = 32 << 10 };

typedef struct fl_disk_cache fl_disk_cache;

typedef struct {
    uint64_t object, version;
    int64_t offset; /* a multiple of FL_CACHE_BLOCK */
} fl_block_key;

/* Makes the folder and the file as needed. A cache of another size is replaced by an empty one. A
 * `size` of 0 takes that of the existing cache, or else the default. */
fl_status fl_disk_cache_open(const char *folder, int64_t size, fl_disk_cache **cache,
                             fl_error *err);
void fl_disk_cache_close(fl_disk_cache **cache);

int64_t fl_disk_cache_size(const fl_disk_cache *cache);

/* Whether more has been stored since it was opened, by any daemon, than it holds. */
bool fl_disk_cache_has_overflowed(const fl_disk_cache *cache);

/* Where a block was when the index was read. */
typedef struct {
    uint64_t checksum, end;
} fl_cache_entry;

/* Bit `i` stands for the block that lies `i` blocks after some first one. */
typedef uint64_t fl_block_set;
enum { FL_BLOCKS_PER_SET = 64 };

/* Gives those of the wanted blocks of which some version seems to be there, without reading them,
 * and fills in their entries. `first` names the set's first block. */
fl_block_set fl_disk_cache_find(fl_disk_cache *cache, fl_block_key first, fl_block_set wanted,
                                fl_cache_entry *entries);

/* The same for one block. It also sees at once what other daemons have overwritten. */
bool fl_disk_cache_may_have(fl_disk_cache *cache, fl_block_key key);

/* `size` is that of the block, which is less than FL_CACHE_BLOCK only at an object's end. After a
 * miss, `out` may hold anything. */
bool fl_disk_cache_read(const fl_disk_cache *cache, fl_block_key key, fl_cache_entry entry,
                        uint8_t *out, size_t size);

/* Stores consecutive blocks, of which `key` names the first. */
fl_status fl_disk_cache_put(fl_disk_cache *cache, fl_block_key key, fl_bytes blocks, fl_error *err);
