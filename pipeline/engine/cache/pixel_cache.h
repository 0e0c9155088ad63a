/* Keeps each sample's pixels as they are after `decode` and the fixed stages that follow it, which
 * are those that draw no random number. A hit needs neither the file nor those stages, and gives
 * the same bytes as a miss. Any thread may use it. */
#pragma once

#include "pipeline/engine/cache/sample_cache.h"
#include "pipeline/recipe/recipe.h"

typedef struct {
    fl_sample_cache *cache; /* NULL while the cache is off */
    fl_cache_budget budget;
    int stages; /* how many stages an entry has been through, counting decode */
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

/* NULL if the sample is not there. Nobody may write to the pixels. */
const fl_cached_image *fl_pixel_cache_get(const fl_pixel_cache *pixels, int64_t sample);

bool fl_pixel_cache_has_room(const fl_pixel_cache *pixels, fl_size size, int pixel_bytes);

/* Copies the pixels, if there is still room. */
void fl_pixel_cache_put(const fl_pixel_cache *pixels, int64_t sample, fl_cached_image image);
