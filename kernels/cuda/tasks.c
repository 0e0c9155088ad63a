#include "kernels/cuda/tasks.h"

#include <string.h>

void fl_cuda_packing_fill(fl_cuda_packing *packing, const fl_pack *pack, int channels)
{
    packing->pack = *pack;
    for (int c = 0; c < FL_MIN(channels, FL_COLOR_CHANNELS); c++) {
        for (int level = 0; level < FL_LEVELS; level++) {
            float value = pack->normalize
                              ? fl_normalize((uint8_t)level, pack->mean[c], pack->std[c])
                              : (float)level;
            packing->levels[c][level] = pack->dtype == FL_FLOAT16    ? fl_to_float16(value)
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
    fl_patch pixels = {shared, (ptrdiff_t)stride, channels, window};
    *task = (fl_cuda_task){.dst = fl_cuda_patch_target(&pixels),
                           .jpeg = {.coded = on_device, .coefficients = shared}};
    task->jpeg.overflowed = overflowed;
    task->jpeg.tables =
        fl_scratch_take(scratch, coded->table_count, FL_CUDA_HUFFMAN_ENTRIES * sizeof(uint16_t));
    for (int c = 0; c < coded->component_count; c++)
        task->jpeg.planes[c] = take_plane(scratch, mcus, c == 0 ? coded->luma : (fl_size){1, 1});
    return pixels;
}

fl_cuda_kernel fl_cuda_task_crop(fl_cuda_task *task, int top, int left,
                                 const uint8_t fill[FL_MAX_PIXEL_BYTES])
{
    task->move = (fl_cuda_move){.top = top, .left = left, .down = 1, .across = 1};
    memcpy(task->move.fill, fill, sizeof task->move.fill);
    return FL_CUDA_MOVE;
}

fl_cuda_kernel fl_cuda_task_flip(fl_cuda_task *task, fl_axis axis, fl_size size)
{
    fl_turn turn = {.mirrors_x = axis == FL_HORIZONTAL, .mirrors_y = axis == FL_VERTICAL};
    return fl_cuda_task_turn(task, turn, size);
}

fl_cuda_kernel fl_cuda_task_turn(fl_cuda_task *task, fl_turn turn, fl_size out)
{
    task->move = (fl_cuda_move){.top = turn.mirrors_y ? out.height - 1 : 0,
                                .left = turn.mirrors_x ? out.width - 1 : 0,
                                .down = turn.mirrors_y ? -1 : 1,
                                .across = turn.mirrors_x ? -1 : 1,
                                .transposes = turn.transposes};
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

static fl_cuda_deep_bank take_deep_bank(fl_scratch *scratch, const fl_resize_method *method,
                                        fl_filter filter, int length)
{
    size_t taps = (size_t)length * fl_wide_max_taps(method, &filter);
    fl_cuda_deep_bank bank;
    bank.counts = fl_scratch_take(scratch, length, sizeof *bank.counts);
    bank.taps = fl_scratch_take(scratch, taps, sizeof *bank.taps);
    return bank;
}

static fl_cuda_kernel describe_deep_resample(fl_cuda_task *task, const fl_resample *resample,
                                             fl_scratch *scratch)
{
    const fl_resize_method *method = &resample->method;
    fl_rect window = task->dst.window;
    fl_cuda_deep_resample *deep = &task->deep_resample;
    deep->op = *resample;
    deep->columns = take_deep_bank(scratch, method, fl_resample_across(resample), window.width);
    deep->rows = take_deep_bank(scratch, method, fl_resample_down(resample), window.height);
    return FL_CUDA_RESAMPLE_DEEP;
}

fl_cuda_kernel fl_cuda_task_resample(fl_cuda_task *task, const fl_resample *resample,
                                     fl_scratch *scratch)
{
    if (fl_patch_is_deep(&task->src))
        return describe_deep_resample(task, resample, scratch);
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
