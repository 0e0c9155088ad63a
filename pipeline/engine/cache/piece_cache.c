#include "pipeline/engine/cache/piece_cache.h"

#include "kernels/image/crop.h"

typedef struct {
    uint64_t version;    /* of the file that its pieces come from */
    int64_t first_piece; /* its pieces have consecutive numbers in the cache */
} scene_entry;

/* The number of the scene's first piece, or -1 if none of its pieces is to be kept. */
static int64_t find_scene(fl_pixel_cache *cache, const fl_scene_window *window)
{
    int count = fl_decoder_count_pieces(window->decoder);
    scene_entry entry = {fl_sample_file_version(window->file)};
    if (!fl_sample_cache_get(cache->scenes, window->sample).data &&
        fl_sample_cache_room(cache->scenes) >= sizeof entry &&
        (entry.first_piece = atomic_fetch_add(&cache->piece_count, count)) + count <=
            FL_MAX_CACHED_PIECES)
        fl_sample_cache_put(cache->scenes, window->sample,
                            (fl_bytes){(const uint8_t *)&entry, sizeof entry});
    const scene_entry *kept = (const void *)fl_sample_cache_get(cache->scenes, window->sample).data;
    return kept && kept->version == entry.version ? kept->first_piece : -1;
}

/* Whether a row is over a limit must not depend on what is cached. */
static fl_status check_limits(const fl_scene_window *window, fl_error *err)
{
    fl_buffer *wanted = &window->file->sparse->wanted;
    size_t size = wanted->size;
    FL_TRY(fl_decoder_want(window->decoder, window->rect, err));
    wanted->size = size;
    return FL_OK;
}

static bool has_room(const fl_pixel_cache *cache, const fl_scene_window *window, fl_rect piece)
{
    int pixel_bytes = window->opts->channels * fl_value_bytes(window->opts->dtype);
    return fl_cached_image_fits(cache->pieces, fl_rect_size(piece), pixel_bytes);
}

fl_status fl_piece_cache_want(fl_pixel_cache *cache, const fl_scene_window *window, fl_error *err)
{
    int64_t first = find_scene(cache, window);
    if (first < 0)
        return fl_decoder_want(window->decoder, window->rect, err);
    FL_TRY(check_limits(window, err));
    for (int i = 0, count = fl_decoder_count_pieces(window->decoder); i < count; i++) {
        fl_rect piece = fl_decoder_piece(window->decoder, i);
        fl_rect part = fl_rect_intersect(piece, window->rect);
        if (fl_rect_is_empty(part) || fl_cached_image_get(cache->pieces, first + i))
            continue;
        if (!has_room(cache, window, piece) ||
            fl_decoder_want(window->decoder, piece, err) != FL_OK)
            FL_TRY(fl_decoder_want(window->decoder, part, err));
    }
    return FL_OK;
}

/* Gives at least `part`. A fault elsewhere in the piece only keeps the piece out of the cache. */
static fl_status decode_piece(fl_pixel_cache *cache, const fl_scene_window *window, int64_t number,
                              fl_rect piece, fl_rect part, fl_patch *pixels, fl_error *err)
{
    if (!has_room(cache, window, piece) ||
        fl_decoder_read(window->decoder, piece, pixels, err) != FL_OK)
        return fl_decoder_read(window->decoder, part, pixels, err);
    fl_cached_image_put(cache->pieces, number, (fl_cached_image){.pixels = *pixels});
    return FL_OK;
}

fl_status fl_piece_cache_read(fl_pixel_cache *cache, const fl_scene_window *window,
                              fl_buffer *buffer, fl_patch *pixels, bool *is_hit, fl_error *err)
{
    int64_t first = find_scene(cache, window);
    if (!(*is_hit = first >= 0))
        return fl_decoder_read(window->decoder, window->rect, pixels, err);
    FL_TRY(check_limits(window, err));
    FL_TRY(fl_buffer_typed_patch(buffer, window->rect, window->opts->dtype, window->opts->channels,
                                 pixels, err));
    for (int i = 0, count = fl_decoder_count_pieces(window->decoder); i < count; i++) {
        fl_rect piece = fl_decoder_piece(window->decoder, i);
        fl_rect part = fl_rect_intersect(piece, window->rect);
        if (fl_rect_is_empty(part))
            continue;
        const fl_cached_image *cached = fl_cached_image_get(cache->pieces, first + i);
        fl_patch decoded, place = fl_patch_view(pixels, part);
        if (!cached)
            FL_TRY(decode_piece(cache, window, first + i, piece, part, &decoded, err));
        fl_patch_copy(cached ? &cached->pixels : &decoded, &place);
        *is_hit &= cached != NULL;
    }
    return FL_OK;
}
