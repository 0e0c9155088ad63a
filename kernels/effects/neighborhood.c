#include "kernels/effects/neighborhood.h"

#include "kernels/effects/rows.h"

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
    return (size_t)all.height * all.width * channels + FL_EFFECT_BLOCK;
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
    memset(padded.data + all.height * padded.stride, 0, FL_EFFECT_BLOCK);
    for (int y = window.top; y < window.top + window.height; y++)
        kernels->neighborhood_row(filter, fl_patch_at(&padded, y, window.left), padded.stride,
                                  src->channels, fl_patch_at(dst, y, window.left),
                                  (size_t)window.width * src->channels);
}

void fl_neighborhood_row_c(const fl_neighborhood *filter, const uint8_t *src, ptrdiff_t stride,
                           int channels, uint8_t *dst, size_t length)
{
    fl_filter_neighborhoods(filter, src, stride, channels, dst, length);
}
