#include "kernels/image/tone.h"

#include "kernels/dispatch.h"

fl_rect fl_tone_source(const fl_tone *tone, fl_size size, fl_rect window)
{
    return tone->rule == FL_TONE_FIXED ? window : fl_rect_whole(size);
}

FL_SPECIALIZED void count_levels(const uint8_t *row, size_t width, size_t channels,
                                 fl_histogram *restrict histogram)
{
    for (size_t x = 0; x < width; x++)
        for (size_t c = 0; c < channels; c++)
            histogram->counts[c][row[x * channels + c]]++;
}

static void take_histogram(const fl_kernels *kernels, fl_tone_rule rule, const fl_patch *src,
                           fl_size size, fl_histogram *histogram)
{
    for (int y = 0; y < size.height; y++) {
        const uint8_t *row = fl_patch_at(src, y, 0);
        if (rule == FL_TONE_CONTRAST)
            histogram->luma += kernels->sum_luma(row, size.width, src->channels);
        else if (fl_is_rgb(src->channels))
            count_levels(row, size.width, 3, histogram);
        else
            count_levels(row, size.width, 1, histogram);
    }
}

static void look_up_rgb(uint8_t tables[3][FL_LEVELS], const uint8_t *src, uint8_t *restrict dst,
                        size_t width)
{
    for (size_t i = 0; i < 3 * width; i += 3)
        for (size_t c = 0; c < 3; c++)
            dst[i + c] = tables[c][src[i + c]];
}

void fl_tone_run(const fl_kernels *kernels, const fl_tone *tone, fl_size size, const fl_patch *src,
                 const fl_patch *dst)
{
    assert(fl_patch_can_fill(src, fl_tone_source(tone, size, dst->rect), dst));
    fl_histogram histogram = {0};
    if (tone->rule != FL_TONE_FIXED)
        take_histogram(kernels, tone->rule, src, size, &histogram);

    bool shared = tone->rule == FL_TONE_FIXED || tone->rule == FL_TONE_CONTRAST;
    int count = shared ? 1 : src->channels;
    uint8_t tables[FL_COLOR_CHANNELS][FL_LEVELS];
    for (int c = 0; c < count; c++)
        fl_tone_table(tone, &histogram, fl_rect_whole(size), c, tables[c]);

    fl_rect window = dst->rect;
    for (int y = window.top; y < window.top + window.height; y++) {
        const uint8_t *in = fl_patch_at(src, y, window.left);
        uint8_t *out = fl_patch_at(dst, y, window.left);
        if (count == 3)
            look_up_rgb(tables, in, out, window.width);
        else
            kernels->look_up(tables[0], in, out, (size_t)window.width * src->channels);
    }
}

void fl_look_up_c(const uint8_t *table, const uint8_t *src, uint8_t *dst, size_t length)
{
    for (size_t i = 0; i < length; i++)
        dst[i] = table[src[i]];
}

uint64_t fl_sum_luma_c(const uint8_t *src, size_t width, int channels)
{
    uint64_t sum = 0;
    for (size_t x = 0; x < width; x++)
        sum += fl_luma_at(src + x * channels, channels);
    return sum;
}
