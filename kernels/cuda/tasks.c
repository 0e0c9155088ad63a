#include "kernels/cuda/tasks.h"

void fl_cuda_levels_fill(fl_cuda_levels *levels, const fl_pack *pack, int channels)
{
    for (int c = 0; c < channels; c++) {
        for (int level = 0; level < FL_LEVELS; level++) {
            float value = pack->normalize
                              ? fl_normalize((uint8_t)level, pack->mean[c], pack->std[c])
                              : (float)level;
            levels->bits[c][level] = pack->dtype == FL_FLOAT16    ? fl_to_float16(value)
                                     : pack->dtype == FL_BFLOAT16 ? fl_to_bfloat16(value)
                                                                  : fl_float_bits(value);
        }
    }
}

static fl_patch take_plane(fl_scratch *scratch, fl_rect mcus, fl_size mcu_blocks)
{
    fl_size mcu = fl_size_enlarged(mcu_blocks, FL_BLOCK_SIDE);
    fl_rect rect = {mcus.top * mcu.height, mcus.left * mcu.width, mcus.height * mcu.height,
                    mcus.width * mcu.width};
    return (fl_patch){fl_scratch_take(scratch, rect.height, rect.width), rect.width, 1, rect};
}

fl_patch fl_cuda_task_jpeg(fl_cuda_task *task, const fl_coded_image *coded, const void *on_device,
                           int channels, uint32_t *overflowed, fl_scratch *scratch)
{
    fl_rect window = coded->window, mcus = fl_coded_needed_mcus(coded);
    size_t stride = (size_t)window.width * channels;
    /* The coefficients are spent before the first pixel is stored, so the two share memory. */
    size_t bytes = FL_MAX(fl_coded_blocks(coded) * sizeof(fl_block), window.height * stride);
    void *shared = fl_scratch_take(scratch, 1, bytes);
    *task = (fl_cuda_task){.dst = {shared, window, fl_cuda_interleaved()},
                           .jpeg = {.coded = on_device, .coefficients = shared}};
    task->jpeg.overflowed = overflowed;
    task->jpeg.tables =
        fl_scratch_take(scratch, coded->table_count, FL_CUDA_HUFFMAN_ENTRIES * sizeof(uint16_t));
    for (int c = 0; c < coded->component_count; c++)
        task->jpeg.planes[c] = take_plane(scratch, mcus, c == 0 ? coded->luma : (fl_size){1, 1});
    return (fl_patch){shared, (ptrdiff_t)stride, channels, window};
}

fl_cuda_kernel fl_cuda_task_crop(fl_cuda_task *task, int top, int left,
                                 const uint8_t fill[FL_COLOR_CHANNELS])
{
    task->move = (fl_cuda_move){
        .top = top, .left = left, .down = 1, .across = 1, .fill = {fill[0], fill[1], fill[2]}};
    return FL_CUDA_MOVE;
}

fl_cuda_kernel fl_cuda_task_flip(fl_cuda_task *task, fl_axis axis, fl_size size)
{
    if (axis == FL_HORIZONTAL)
        task->move = (fl_cuda_move){.left = size.width - 1, .down = 1, .across = -1};
    else
        task->move = (fl_cuda_move){.top = size.height - 1, .down = -1, .across = 1};
    return FL_CUDA_MOVE;
}

static fl_cuda_bank take_bank(fl_scratch *scratch, fl_filter filter, int length)
{
    size_t weights = (size_t)length * fl_filter_max_taps(&filter);
    fl_cuda_bank bank;
    bank.spans = fl_scratch_take(scratch, length, sizeof *bank.spans);
    bank.weights = fl_scratch_take(scratch, weights, sizeof *bank.weights);
    return bank;
}

fl_cuda_kernel fl_cuda_task_resample(fl_cuda_task *task, const fl_resample *resample,
                                     fl_scratch *scratch)
{
    fl_resize_mode mode = resample->method.mode;
    task->resample = (fl_cuda_resample){.op = *resample};
    if (resample->method.antialias) {
        fl_rect window = task->dst.window;
        task->resample.columns = take_bank(scratch, fl_resample_across(resample), window.width);
        task->resample.rows = take_bank(scratch, fl_resample_down(resample), window.height);
        return FL_CUDA_RESAMPLE_ANTIALIAS;
    }
    if (mode == FL_BICUBIC)
        return FL_CUDA_RESAMPLE_BICUBIC;
    return mode == FL_BILINEAR ? FL_CUDA_RESAMPLE_BILINEAR : FL_CUDA_RESAMPLE_NEAREST;
}

fl_cuda_kernel fl_cuda_task_warp(fl_cuda_task *task, const fl_warp *warp)
{
    task->warp = *warp;
    if (warp->sampling.mode == FL_SAMPLE_BICUBIC)
        return FL_CUDA_WARP_BICUBIC;
    return warp->sampling.mode == FL_SAMPLE_BILINEAR ? FL_CUDA_WARP_BILINEAR : FL_CUDA_WARP_NEAREST;
}

fl_cuda_kernel fl_cuda_task_compose(fl_cuda_task *task, const fl_cuda_layer *layers, int count)
{
    task->compose = (fl_cuda_compose){layers, count};
    return FL_CUDA_COMPOSE;
}

fl_cuda_kernel fl_cuda_task_tone(fl_cuda_task *task, const fl_tone *tone, fl_size size,
                                 fl_scratch *scratch)
{
    task->tone = (fl_cuda_tone){.op = *tone, .image = fl_rect_whole(size)};
    if (tone->rule == FL_TONE_FIXED)
        return FL_CUDA_TONE_FIXED;
    task->tone.work = fl_scratch_take(scratch, 1, sizeof *task->tone.work);
    return FL_CUDA_TONE_ADAPTIVE;
}

fl_cuda_kernel fl_cuda_task_color(fl_cuda_task *task, const fl_color *color)
{
    task->color = *color;
    return FL_CUDA_COLOR;
}

fl_cuda_kernel fl_cuda_task_sharpen(fl_cuda_task *task, float factor, fl_size size)
{
    task->sharpen = (fl_cuda_sharpen){factor, fl_sharpen_interior(size)};
    return FL_CUDA_SHARPEN;
}

fl_cuda_kernel fl_cuda_task_blur(fl_cuda_task *task, const fl_blur *blur, fl_size size)
{
    task->blur = (fl_cuda_blur){*blur, blur->vertical ? size.height : size.width};
    return FL_CUDA_BLUR;
}

fl_cuda_kernel fl_cuda_task_erase(fl_cuda_task *task, const fl_erase *erase)
{
    task->erase = *erase;
    return FL_CUDA_ERASE;
}
