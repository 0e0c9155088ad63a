/* Times the kernels with events, each beside a device-to-device copy that reads and writes as many
 * bytes in all. Prints a JSON line for each; gpu.py makes the report.
 *
 *     gpu_times IMAGES ROUNDS JPEG-FILE... */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/operators.h"
#include "kernels/operators/operands.h"
#include "pipeline/engine/cuda/stream.h"
#include "pipeline/engine/gpu.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/file.h"
#include "stages/decode/decoder.h"

enum { HEIGHT = 375, WIDTH = 500, SIDE = 224, CHANNELS = 3, BANDS = 13, BYTES_PER_IMAGE = 8 << 20 };

static const fl_size photo = {HEIGHT, WIDTH}, square = {SIDE, SIDE}, tile = {256, 256};

typedef struct {
    int images, rounds;
    char **files;
    int file_count;
    fl_decoder *decoder;
    fl_buffer file;
    fl_cuda_stream *stream;
} bench;

/* Queues the work on a bench's stream. */
typedef fl_status work_fn(const bench *b, const void *argument, fl_error *err);

static fl_status best_time(const bench *b, work_fn *work, const void *argument, double *best,
                           fl_error *err)
{
    cudaEvent_t start = b->stream->events[FL_EVENT_START], end = b->stream->events[FL_EVENT_END];
    *best = INFINITY;
    for (int round = 0; round < b->rounds; round++) {
        float milliseconds;
        FL_TRY(work(b, argument, err)); /* keeps the device busy while the timed work is queued */
        FL_CUDA_TRY(cudaEventRecord(start, b->stream->handle));
        FL_TRY(work(b, argument, err));
        FL_CUDA_TRY(cudaEventRecord(end, b->stream->handle));
        FL_CUDA_TRY(cudaStreamSynchronize(b->stream->handle));
        FL_CUDA_TRY(cudaEventElapsedTime(&milliseconds, start, end));
        *best = fmin(*best, milliseconds);
    }
    return FL_OK;
}

static fl_status copy(const bench *b, const void *traffic, fl_error *err)
{
    size_t half = *(const size_t *)traffic / 2;
    uint8_t *memory = b->stream->gpu_batch.memory.device;
    FL_CUDA_TRY(cudaMemcpyAsync(memory + fl_scratch_round(half), memory, half,
                                cudaMemcpyDeviceToDevice, b->stream->handle));
    return FL_OK;
}

static fl_status report(const bench *b, const char *name, work_fn *work, const void *argument,
                        size_t traffic, fl_error *err)
{
    double kernel, copying;
    FL_TRY(best_time(b, work, argument, &kernel, err));
    FL_TRY(best_time(b, copy, &traffic, &copying, err));
    printf("{\"name\": \"%s\", \"ms\": %g, \"copy_ms\": %g}\n", name, kernel, copying);
    return FL_OK;
}

static void fill_noise(uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)(i * 2654435761u >> 24);
}

static fl_status relaunch(const bench *b, const void *unused, fl_error *err)
{
    (void)unused;
    const fl_gpu_batch *gpu_batch = &b->stream->gpu_batch;
    for (int next = 0; next < gpu_batch->fill.steps;) {
        fl_cuda_batch batch = fl_gpu_batch_launch_at(gpu_batch, next);
        FL_TRY(fl_cuda_run(&batch, b->stream->handle, err));
        next += (int)batch.count;
    }
    return FL_OK;
}

typedef struct {
    const char *name;
    fl_size source;
    fl_dtype dtype;
    int count;
    fl_op ops[2];
    bool is_deep; /* the source has BANDS channels of uint16 */
} plan_case;

static fl_status time_plan(const bench *b, const plan_case *c, fl_error *err)
{
    static fl_plan plan;
    fl_plan_start(&plan, c->source, c->is_deep ? FL_UINT16 : FL_UINT8,
                  c->is_deep ? BANDS : CHANNELS);
    for (int i = 0; i < c->count; i++)
        FL_TRY(fl_plan_add(&plan, c->ops[i], err));
    fl_plan_narrow(&plan);
    fl_gpu_batch *gpu_batch = &b->stream->gpu_batch;
    fl_pack pack = {FL_NCHW, c->dtype, c->dtype != FL_UINT8};
    for (int channel = 0; channel < plan.channels; channel++) {
        pack.mean[channel] = 0.4f;
        pack.std[channel] = 0.3f;
    }
    fl_gpu_batch_open(gpu_batch, &(fl_gpu_batch_format){pack, .fuse = true});
    size_t traffic = 0;
    for (int row = 0; row < b->images; row++) {
        fl_gpu_image image = {&plan, 1, .pixels[0].rect = plan.source_window};
        if (!fl_gpu_batch_add(gpu_batch, &image))
            return fl_fail(err, FL_ERR_MEMORY, "%s does not fit in one GPU batch", c->name);
        gpu_batch->rows[row].offset = row * gpu_batch->rows[row].bytes;
        size_t bytes = (size_t)plan.source_window.height * plan.source_window.width *
                       plan.channels * fl_value_bytes(plan.dtype);
        fill_noise(image.staged[0], bytes);
        traffic += bytes + gpu_batch->rows[row].bytes;
    }
    fl_gpu_times times;
    FL_TRY(fl_cuda_stream_compute(b->stream, &times, err));
    return report(b, c->name, relaunch, NULL, traffic, err);
}

static fl_op resize_tile(void)
{
    return (fl_op){FL_OP_RESAMPLE, .out = square,
                   .resample = {{FL_BILINEAR, .antialias = true}, tile, square}};
}

static fl_op resize(fl_resize_mode mode, bool antialias)
{
    return (fl_op){FL_OP_RESAMPLE, .out = square,
                   .resample = {{mode, .antialias = antialias}, photo, square}};
}

/* To a shape for which Pillow 13 filters vertically first. */
static fl_op squash(void)
{
    fl_size flat = {square.height / 2, 2 * square.width};
    return (fl_op){FL_OP_RESAMPLE, .out = flat,
                   .resample = {{FL_BILINEAR, .antialias = true, .pillow = 13}, photo, flat}};
}

/* Turns by 15 degrees about the centre. */
static fl_op warp(fl_sample_mode mode)
{
    fl_projection turn = {{{0.966f, 0.259f, -25}, {-0.259f, 0.966f, 33}, {0, 0, 1}}};
    return (fl_op){FL_OP_WARP, .out = square, .warp = {square, square, {mode}, .projection = turn}};
}

static fl_op tone(fl_tone_rule rule)
{
    fl_op op = {FL_OP_TONE, .out = square, .tone = {.rule = rule}};
    fl_identity_table(op.tone.table);
    return op;
}

static fl_op blur(void)
{
    return (fl_op){FL_OP_BLUR, .out = square, .blur = {.radius = 4, .weights = {1, 1, 1, 1, 1}}};
}

static fl_status time_plans(const bench *b, fl_error *err)
{
    const plan_case cases[] = {
        {"crop", photo, FL_UINT8, 1, {{FL_OP_CROP, .out = square, .crop = {70, 130}}}},
        {"flip", square, FL_UINT8, 1, {{FL_OP_FLIP, .out = square, .flip = FL_HORIZONTAL}}},
        {"pack float32", square, FL_FLOAT32},
        {"pack float16", square, FL_FLOAT16},
        {"resize nearest", photo, FL_UINT8, 1, {resize(FL_NEAREST, false)}},
        {"resize bilinear", photo, FL_UINT8, 1, {resize(FL_BILINEAR, false)}},
        {"resize bicubic", photo, FL_UINT8, 1, {resize(FL_BICUBIC, false)}},
        {"resize bilinear antialias", photo, FL_UINT8, 1, {resize(FL_BILINEAR, true)}},
        {"resize bicubic antialias", photo, FL_UINT8, 1, {resize(FL_BICUBIC, true)}},
        {"resize lanczos", photo, FL_UINT8, 1, {resize(FL_LANCZOS, true)}},
        {"resize area", photo, FL_UINT8, 1, {resize(FL_AREA, true)}},
        {"resize vertical first", photo, FL_UINT8, 1, {squash()}},
        {"warp nearest", square, FL_UINT8, 1, {warp(FL_SAMPLE_NEAREST)}},
        {"warp bilinear", square, FL_UINT8, 1, {warp(FL_SAMPLE_BILINEAR)}},
        {"warp bicubic", square, FL_UINT8, 1, {warp(FL_SAMPLE_BICUBIC)}},
        {"look-up table", square, FL_UINT8, 1, {tone(FL_TONE_FIXED)}},
        {"equalize", square, FL_UINT8, 1, {tone(FL_TONE_EQUALIZE)}},
        {"hue", square, FL_UINT8, 1, {{FL_OP_COLOR, .out = square, .color = {FL_COLOR_TURN_HUE}}}},
        {"sharpen", square, FL_UINT8, 1, {{FL_OP_SHARPEN, .out = square, .sharpness = 1.5f}}},
        {"blur, one pass of 9", square, FL_UINT8, 1, {blur()}},
        {"13 bands, pack", square, FL_FLOAT32, .is_deep = true},
        {"13 bands, resize and pack", tile, FL_FLOAT32, 1, {resize_tile()}, true},
        {"13 bands, warp and pack", square, FL_FLOAT32, 1, {warp(FL_SAMPLE_BILINEAR)}, true},
        {"resize, warp and pack",
         photo,
         FL_FLOAT32,
         2,
         {resize(FL_BILINEAR, true), warp(FL_SAMPLE_BILINEAR)}},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++)
        FL_TRY(time_plan(b, &cases[i], err));
    return FL_OK;
}

/* Adds a file to the GPU batch, whole or else only the middle two thirds of each side. */
static fl_status add_jpeg(bench *b, const char *path, bool whole, size_t *traffic, fl_error *err)
{
    static const fl_decode_opts opts = {
        .channels = CHANNELS, .max_pixels = INT_MAX, .max_scans = 1};
    static fl_plan plan;
    fl_size size;
    FL_TRY(fl_file_read(path, INT_MAX, &b->file, err));
    FL_TRY(fl_decoder_probe(b->decoder, &opts, fl_buffer_bytes(&b->file), &size, err));
    fl_size margin = whole ? (fl_size){0} : (fl_size){size.height / 6, size.width / 6};
    fl_size kept = {size.height - 2 * margin.height, size.width - 2 * margin.width};
    fl_plan_start(&plan, size, FL_UINT8, CHANNELS);
    FL_TRY(fl_plan_add(
        &plan, (fl_op){FL_OP_CROP, .out = kept, .crop = {margin.height, margin.width}}, err));
    fl_plan_narrow(&plan);
    fl_gpu_image image = {&plan, 1};
    fl_seek seek = {.may_make = true, .kernels = fl_kernels_for(0)};
    FL_TRY(fl_decoder_read_coded(b->decoder, plan.source_window, &seek, image.coded, err));
    if (!image.coded[0])
        return fl_fail(err, FL_ERR_VALUE, "%s is not a JPEG that the GPU decodes", path);
    fl_gpu_batch *gpu_batch = &b->stream->gpu_batch;
    if (!fl_gpu_batch_add(gpu_batch, &image))
        return fl_fail(err, FL_ERR_MEMORY, "the files do not fit in one GPU batch");
    fl_gpu_image_stage(&image);
    fl_gpu_batch_row *row = &gpu_batch->rows[gpu_batch->fill.rows - 1];
    row->offset = gpu_batch->fill.results - row->bytes;
    *traffic += image.coded[0]->bytes + row->bytes;
    return FL_OK;
}

/* One pass, or with NULL all of them. */
static fl_status decode(const bench *b, const void *pass, fl_error *err)
{
    fl_cuda_batch batch = fl_gpu_batch_launch_at(&b->stream->gpu_batch, 0);
    if (!pass)
        return fl_cuda_run(&batch, b->stream->handle, err);
    return fl_cuda_run_jpeg_pass(&batch, *(const fl_cuda_jpeg_pass *)pass, b->stream->handle, err);
}

static fl_status stage_jpegs(bench *b, bool whole, size_t *traffic, fl_error *err)
{
    fl_gpu_batch_open(&b->stream->gpu_batch,
                      &(fl_gpu_batch_format){{FL_NHWC, FL_UINT8}, .fuse = true});
    *traffic = 0;
    for (int row = 0; row < b->images; row++)
        FL_TRY(add_jpeg(b, b->files[row % b->file_count], whole, traffic, err));
    return fl_cuda_stream_compute(b->stream, &(fl_gpu_times){0}, err);
}

/* Each pass is timed on what the one before it left, and beside the copy of the whole decode. */
static fl_status time_decoding(bench *b, fl_error *err)
{
    static const char *const names[] = {"  tables", "  Huffman", "  IDCT", "  color"};
    size_t traffic;
    FL_TRY(stage_jpegs(b, false, &traffic, err));
    FL_TRY(report(b, "decode JPEG, middle 44%", decode, NULL, traffic, err));
    FL_TRY(stage_jpegs(b, true, &traffic, err));
    FL_TRY(report(b, "decode JPEG", decode, NULL, traffic, err));
    for (fl_cuda_jpeg_pass pass = 0; pass < FL_CUDA_JPEG_PASSES; pass++)
        FL_TRY(report(b, names[pass], decode, &pass, traffic, err));
    return FL_OK;
}

static fl_status mix_images(const bench *b, const void *mix, fl_error *err)
{
    return fl_cuda_run_mix(mix, b->stream->handle, err);
}

static fl_status time_mixing(const bench *b, fl_error *err)
{
    fl_cuda_mix mix = {.data = b->stream->gpu_batch.memory.device,
                       .count = b->images,
                       .channels = CHANNELS,
                       .size = square,
                       .pack = {FL_NCHW, FL_FLOAT32},
                       .drawn = {FL_MIX_BLEND, .weight = 0.7, .box = {0, 0, SIDE / 2, SIDE}}};
    size_t bytes = sizeof(float) * b->images * CHANNELS * SIDE * SIDE;
    FL_TRY(report(b, "mixup", mix_images, &mix, 2 * bytes, err));
    mix.drawn.kind = FL_MIX_PASTE;
    return report(b, "cutmix of a half", mix_images, &mix, bytes, err);
}

typedef struct {
    fl_tensor x, grid, out;
    void *scratch;
} operands;

static fl_status resize_operator(const bench *b, const void *argument, fl_error *err)
{
    const operands *o = argument;
    return fl_cuda_resize(&(fl_resize_method){FL_BILINEAR}, &o->x, &o->out, o->scratch,
                          b->stream->handle, err);
}

static fl_status grid_sample_operator(const bench *b, const void *argument, fl_error *err)
{
    const operands *o = argument;
    return fl_cuda_grid_sample(&(fl_sampling){FL_SAMPLE_BILINEAR}, &o->x, &o->grid, &o->out,
                               b->stream->handle, err);
}

static fl_tensor take_floats(fl_scratch *memory, fl_shape shape)
{
    fl_tensor tensor = {NULL, FL_FLOAT32, shape};
    tensor.data = fl_scratch_take(memory, 1, fl_operand_bytes(&tensor));
    return tensor;
}

static fl_status upload_grid(const bench *b, const fl_tensor *grid, fl_error *err)
{
    fl_point *points = (fl_point *)b->stream->gpu_batch.memory.staging;
    for (size_t i = 0; i < fl_operand_bytes(grid) / sizeof *points; i++) {
        float x = (float)(i % SIDE) / SIDE * 2 - 1, y = (float)(i / SIDE % SIDE) / SIDE * 2 - 1;
        points[i] = (fl_point){0.966f * x + 0.259f * y, 0.966f * y - 0.259f * x};
    }
    FL_CUDA_TRY(cudaMemcpyAsync(grid->data, points, fl_operand_bytes(grid), cudaMemcpyHostToDevice,
                                b->stream->handle));
    return FL_OK;
}

/* The pixels are whatever the memory holds, which changes no operator's time. */
static fl_status time_operators(const bench *b, fl_error *err)
{
    fl_scratch memory = {(char *)b->stream->gpu_batch.memory.device};
    operands o;
    o.x = take_floats(&memory, (fl_shape){4, {b->images, CHANNELS, HEIGHT, WIDTH}});
    o.grid = take_floats(&memory, (fl_shape){4, {b->images, SIDE, SIDE, 2}});
    o.out = take_floats(&memory, (fl_shape){4, {b->images, CHANNELS, SIDE, SIDE}});
    o.scratch = memory.base + memory.used;
    size_t result = fl_operand_bytes(&o.out);
    FL_TRY(report(b, "operator resize bilinear", resize_operator, &o,
                  fl_operand_bytes(&o.x) + result, err));
    o.x.shape = o.out.shape;
    FL_TRY(upload_grid(b, &o.grid, err));
    return report(b, "operator warp bilinear", grid_sample_operator, &o,
                  2 * result + fl_operand_bytes(&o.grid), err);
}

static fl_status run(bench *b, fl_error *err)
{
    if (b->images < 1 || b->rounds < 1)
        return fl_fail(err, FL_ERR_VALUE, "usage: gpu_times IMAGES ROUNDS JPEG-FILE...");
    if (!(b->decoder = fl_decoder_new()))
        return fl_fail_memory(err);
    FL_TRY(fl_gpu_probe(0, err));
    fl_gpu_batch_memory sizes = fl_gpu_batch_memory_for((size_t)b->images * BYTES_PER_IMAGE);
    FL_TRY(fl_cuda_stream_new(0, sizes, 60 * FL_SECOND, &b->stream, err));
    FL_TRY(time_decoding(b, err));
    FL_TRY(time_plans(b, err));
    FL_TRY(time_mixing(b, err));
    return time_operators(b, err);
}

int main(int argc, char **argv)
{
    bench b = {0};
    if (argc > 3)
        b = (bench){(int)strtol(argv[1], NULL, 10), (int)strtol(argv[2], NULL, 10), argv + 3,
                    argc - 3};
    fl_error err;
    fl_status status = run(&b, &err);
    if (status != FL_OK)
        fprintf(stderr, "gpu_times: %s\n", err.message);
    fl_cuda_stream_destroy(&b.stream);
    fl_decoder_destroy(&b.decoder);
    fl_buffer_free(&b.file);
    return status != FL_OK;
}
