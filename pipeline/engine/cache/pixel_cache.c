#include "pipeline/engine/cache/pixel_cache.h"

#include "kernels/image/crop.h"

/* A very thin image that is resized by its shorter side could take the room of thousands. */
enum { MAX_ENTRY_BYTES = 256 << 20 };

static bool is_fixed(const fl_stage *stage)
{
    return stage->def->is_fixed && stage->def->is_fixed(stage->phases->opts) &&
           !stage->phases->next && stage->phases->p == 1;
}

fl_status fl_pixel_cache_open(fl_pixel_cache *pixels, const fl_recipe *recipe, int64_t samples,
                              fl_error *err)
{
    if (recipe->cache.pixels == 0)
        return FL_OK;
    pixels->budget.left = recipe->cache.pixels;
    pixels->stages = 1;
    bool resizes = false;
    for (; is_fixed(&recipe->stages[pixels->stages]); pixels->stages++)
        resizes |= recipe->stages[pixels->stages].def == fl_stage_find("resize");
    if (recipe->format.decode->downscale && !resizes)
        return fl_fail(err, FL_ERR_VALUE,
                       "with decode.downscale the decoded pixels depend on the draws, so "
                       "cache.pixels needs a fixed resize after decode");
    FL_TRY(fl_sample_cache_new(samples, &pixels->budget, &pixels->damaged, err));
    FL_TRY(fl_sample_cache_new(samples, &pixels->budget, &pixels->scenes, err));
    FL_TRY(fl_sample_cache_new(FL_MAX_CACHED_PIECES, &pixels->budget, &pixels->pieces, err));
    return fl_sample_cache_new(samples, &pixels->budget, &pixels->cache, err);
}

void fl_pixel_cache_close(fl_pixel_cache *pixels)
{
    fl_sample_cache_destroy(&pixels->cache);
    fl_sample_cache_destroy(&pixels->scenes);
    fl_sample_cache_destroy(&pixels->pieces);
    fl_sample_cache_destroy(&pixels->damaged);
}

const fl_cached_image *fl_cached_image_get(const fl_sample_cache *cache, int64_t number)
{
    return cache ? (const void *)fl_sample_cache_get(cache, number).data : NULL;
}

static size_t entry_bytes(fl_size size, int pixel_bytes)
{
    return sizeof(fl_cached_image) + (size_t)size.height * size.width * pixel_bytes;
}

bool fl_cached_image_fits(const fl_sample_cache *cache, fl_size size, int pixel_bytes)
{
    size_t bytes = entry_bytes(size, pixel_bytes);
    return cache && bytes <= MAX_ENTRY_BYTES && bytes <= fl_sample_cache_room(cache);
}

void fl_cached_image_put(fl_sample_cache *cache, int64_t number, fl_cached_image image)
{
    fl_rect rect = image.pixels.rect;
    int pixel_bytes = fl_patch_pixel_bytes(&image.pixels);
    void *blob = fl_sample_cache_reserve(cache, entry_bytes(fl_rect_size(rect), pixel_bytes));
    if (!blob)
        return;
    fl_cached_image *entry = blob;
    fl_patch copy = {(uint8_t *)(entry + 1), (ptrdiff_t)rect.width * pixel_bytes,
                     image.pixels.channels, rect, image.pixels.dtype};
    fl_patch_copy(&image.pixels, &copy);
    *entry = (fl_cached_image){image.source, image.orientation, copy};
    fl_sample_cache_insert(cache, number, &blob);
}
