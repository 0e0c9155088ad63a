#include "kernels/effects/neighborhood.h"

#include "kernels/dispatch.h"

static fl_rect reach(const fl_neighborhood *filter, fl_rect window)
{
    return fl_rect_grow(window, filter->radius, filter->radius);
}

fl_rect fl_neighborhood_source(const fl_neighborhood *filter, fl_size size, fl_rect window)
{
    return fl_rect_intersect(reach(filter, window), fl_rect_whole(size));
}

size_t fl_neighborhood_scratch(const fl_neighborhood *filter, fl_rect window, int channels)
{
    fl_rect all = reach(filter, window);
    return (size_t)all.height * all.width * channels;
}

void fl_neighborhood_run(const fl_kernels *kernels, const fl_neighborhood *filter, fl_size size,
                         const fl_patch *src, const fl_patch *dst, void *scratch)
{
    assert(filter->count > 0 || filter->radius <= FL_MAX_MEDIAN_RADIUS);
    assert(fl_patch_can_fill(src, fl_neighborhood_source(filter, size, dst->rect), dst));
    fl_rect window = dst->rect, all = reach(filter, window);
    fl_patch padded = {scratch, (ptrdiff_t)all.width * src->channels, src->channels, all};
    bool reflect = filter->count > 0;
    for (int y = all.top; y < all.top + all.height; y++) {
        fl_patch line = fl_patch_view(&padded, (fl_rect){y, all.left, 1, all.width});
        fl_extend_row(reflect, src, fl_border_index(reflect, y, size.height), size.width, &line);
    }
    for (int y = window.top; y < window.top + window.height; y++)
        kernels->neighborhood_row(filter, fl_patch_at(&padded, y, window.left), padded.stride,
                                  src->channels, fl_patch_at(dst, y, window.left),
                                  (size_t)window.width * src->channels);
}

static uint8_t weighted_sum(const fl_neighborhood *filter, const uint8_t *at, ptrdiff_t stride,
                            ptrdiff_t channels)
{
    float sum = 0;
    for (const fl_weighted_tap *tap = filter->taps; tap < filter->taps + filter->count; tap++)
        sum += tap->weight * (float)at[tap->down * stride + tap->across * channels];
    return fl_round_to_even_uint8(sum);
}

/* Slides the histogram of the square along one channel. From one pixel to the next, the median
 * moves only a few levels. */
static void median_row(int radius, const uint8_t *src, ptrdiff_t stride, ptrdiff_t channels,
                       uint8_t *dst, ptrdiff_t width)
{
    int counts[FL_LEVELS] = {0}, median = 0, below = 0; /* how many are below the median */
    int half = (2 * radius + 1) * (2 * radius + 1) / 2;
    for (ptrdiff_t x = -2 * (ptrdiff_t)radius; x < width; x++) {
        for (int down = -radius; down <= radius; down++) {
            const uint8_t *row = src + down * stride;
            int entering = row[(x + radius) * channels];
            counts[entering]++;
            below += entering < median;
            if (x > 0) {
                int leaving = row[(x - radius - 1) * channels];
                counts[leaving]--;
                below -= leaving < median;
            }
        }
        if (x < 0)
            continue;
        while (below > half)
            below -= counts[--median];
        while (below + counts[median] <= half)
            below += counts[median++];
        dst[x * channels] = (uint8_t)median;
    }
}

void fl_neighborhood_row_c(const fl_neighborhood *filter, const uint8_t *src, ptrdiff_t stride,
                           int channels, uint8_t *dst, size_t length)
{
    for (size_t i = 0; filter->count > 0 && i < length; i++)
        dst[i] = weighted_sum(filter, src + i, stride, channels);
    for (int c = 0; filter->count == 0 && c < channels; c++)
        median_row(filter->radius, src + c, stride, channels, dst + c,
                   (ptrdiff_t)length / channels);
}
