/* Keeps each sample's pixels as they are after `decode` and the fixed stages that follow it, which
 * are those that draw no random number. A hit needs neither the file nor those stages, and gives
 * the same bytes as a miss. Any thread may use it. */
#pragma once

#include "pipeline/engine/cache/sample_cache.h"
#include "pipeline/recipe/recipe.h"

enum { FL_MAX_CACHED_PIECES = 1 << 20 };

typedef struct {
    fl_sample_cache *cache; /* NULL while the cache is off */
    fl_cache_budget budget;
    int stages; /* how many stages an entry has been through, counting decode */

    /* See piece_cache.h. They share the budget. */
    fl_sample_cache *scenes, *pieces;
    _Atomic int64_t piece_count;

    fl_sample_cache *damaged; /* an empty entry for each sample that cannot be decoded whole */
} fl_pixel_cache;

typedef struct {
    fl_size source; /* of the image as it was decoded, which the stages draw from */
    fl_orientation orientation;
    fl_patch pixels;
} fl_cached_image;

/* Leaves the cache off unless the recipe asks for it. */
fl_status fl_pixel_cache_open(fl_pixel_cache *pixels, const fl_recipe *recipe, int64_t samples,
                              fl_error *err);
void fl_pixel_cache_close(fl_pixel_cache *pixels);

/* These take `cache` or `pieces`, which may be NULL for the first two. */

/* NULL if there is no such entry. Nobody may write to the pixels. */
const fl_cached_image *fl_cached_image_get(const fl_sample_cache *cache, int64_t number);

bool fl_cached_image_fits(const fl_sample_cache *cache, fl_size size, int pixel_bytes);

/* Copies the pixels, if there is still room. */
void fl_cached_image_put(fl_sample_cache *cache, int64_t number, fl_cached_image image);
