#include "kernels/jpeg/reconstruct.h"

#include "kernels/jpeg/reconstruct_rows.h"

bool fl_reconstruct_covers(const fl_jpeg *jpeg, int width)
{
    const fl_size single = {1, 1}, luma = jpeg->components[FL_LUMA].sampling;
    return jpeg->is_ycbcr && width >= FL_MIN_SMOOTH_WIDTH && luma.width <= 2 &&
           luma.height <= luma.width && fl_size_equal(jpeg->components[FL_CB].sampling, single) &&
           fl_size_equal(jpeg->components[FL_CR].sampling, single);
}

bool fl_reconstruct_is_fast(const fl_kernels *kernels)
{
    return kernels->jpeg_reconstruct_is_fast;
}

size_t fl_reconstruct_scratch(const fl_jpeg *jpeg, int width)
{
    return FL_YCBCR * fl_plane_bytes(jpeg, width);
}

bool fl_reconstruct(fl_blocks *blocks, const fl_patch *pixels, void *scratch)
{
    assert(fl_reconstruct_covers(blocks->scan->jpeg, pixels->rect.width));
    assert(pixels->channels == 3 && blocks->rows_done == 0);
    return blocks->kernels->jpeg_reconstruct(blocks, pixels, scratch);
}

/* Plain C, which defines the answer. */

static bool idct_row(const void *jpeg, int component, fl_block *blocks, int count, uint8_t *rows,
                     ptrdiff_t stride)
{
    const uint16_t *steps = ((const fl_jpeg *)jpeg)->components[component].steps;
    for (int b = 0; b < count; b++, rows += FL_BLOCK_SIDE) {
        int32_t values[FL_BLOCK_SIZE];
        for (int i = 0; i < FL_BLOCK_SIZE; i++)
            values[i] = blocks[b][i] * steps[i];
        if (!fl_idct(values))
            return false;
        for (int y = 0; y < FL_BLOCK_SIDE; y++)
            for (int x = 0; x < FL_BLOCK_SIDE; x++)
                rows[y * stride + x] = (uint8_t)values[y * FL_BLOCK_SIDE + x];
    }
    return true;
}

static void color_row(const void *jpeg, const fl_sample_rows *rows, uint8_t *rgb)
{
    (void)jpeg;
    for (int x = 0; x < rows->width; x++, rgb += 3) {
        int near = fl_near_chroma(x, rows->subsampling.width);
        int far = fl_far_chroma(x, rows->subsampling.width);
        int bias = fl_smoothing_bias(rows->subsampling, x % 2);
        fl_ycbcr_to_rgb(rows->luma[x], fl_smooth_chroma(rows->cb, rows->far_cb, near, far, bias),
                        fl_smooth_chroma(rows->cr, rows->far_cr, near, far, bias), rgb);
    }
}

bool fl_jpeg_reconstruct_c(fl_blocks *blocks, const fl_patch *pixels, void *scratch)
{
    fl_reconstruct_loops loops = {idct_row, color_row, blocks->scan->jpeg};
    return fl_reconstruct_with(&loops, blocks, pixels, scratch);
}
