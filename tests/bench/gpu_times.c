/* Times the kernels with events, each beside a device-to-device copy that reads and writes as many
 * bytes in all. Prints a JSON line for each; gpu.py makes the report.
 *
 *     gpu_times IMAGES ROUNDS */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/cuda/operators.h"
#include "kernels/operators/operands.h"
#include "pipeline/engine/cuda/stream.h"
#include "pipeline/engine/gpu.h"
#include "pipeline/support/clock.h"

enum { HEIGHT = 375, WIDTH = 500, SIDE = 224, CHANNELS = 3, BYTES_PER_IMAGE = 8 << 20 };

static const fl_size photo = {HEIGHT, WIDTH}, square = {SIDE, SIDE};

typedef struct {
    int images, rounds;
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
} plan_case;

static fl_status time_plan(const bench *b, const plan_case *c, fl_error *err)
{
    static fl_plan plan;
    fl_plan_start(&plan, c->source, CHANNELS);
    for (int i = 0; i < c->count; i++)
        FL_TRY(fl_plan_add(&plan, c->ops[i], err));
    fl_plan_narrow(&plan);
    fl_gpu_batch *gpu_batch = &b->stream->gpu_batch;
    fl_pack pack = {
        FL_NCHW, c->dtype, c->dtype != FL_UINT8, {0.4f, 0.5f, 0.6f}, {0.2f, 0.3f, 0.4f}};
    fl_gpu_batch_open(gpu_batch, &(fl_gpu_batch_format){pack, .fuse = true});
    size_t traffic = 0;
    for (int row = 0; row < b->images; row++) {
        fl_gpu_image image = {&plan, 1, .staged[0].rect = plan.source_window};
        if (!fl_gpu_batch_add(gpu_batch, &image))
            return fl_fail(err, FL_ERR_MEMORY, "%s does not fit in one GPU batch", c->name);
        gpu_batch->rows[row].offset = row * gpu_batch->rows[row].bytes;
        fl_patch staged = image.staged[0];
        fill_noise(staged.data, staged.rect.height * staged.stride);
        traffic += staged.rect.height * staged.stride + gpu_batch->rows[row].bytes;
    }
    fl_gpu_times times;
    FL_TRY(fl_cuda_stream_compute(b->stream, &times, err));
    return report(b, c->name, relaunch, NULL, traffic, err);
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
        return fl_fail(err, FL_ERR_VALUE, "usage: gpu_times PICTURES ROUNDS");
    FL_TRY(fl_gpu_probe(0, err));
    FL_TRY(fl_cuda_stream_new(0, (size_t)b->images * BYTES_PER_IMAGE, 60 * FL_SECOND, &b->stream,
                              err));
    FL_TRY(time_plans(b, err));
    return time_operators(b, err);
}

int main(int argc, char **argv)
{
    bench b = {0};
    if (argc == 3)
        b = (bench){(int)strtol(argv[1], NULL, 10), (int)strtol(argv[2], NULL, 10)};
    fl_error err;
    fl_status status = run(&b, &err);
    if (status != FL_OK)
        fprintf(stderr, "gpu_times: %s\n", err.message);
    fl_cuda_stream_destroy(&b.stream);
    return status != FL_OK;
}
