#include "pipeline/engine/cuda/gpu_batch.h"

#include <stdlib.h>
#include <string.h>

/* The staging's share of the memory. A photo's decoded pixels take about half as many bytes as its
 * result in float32. */
enum { STAGING_EIGHTHS = 3 };

fl_gpu_batch_memory fl_gpu_batch_memory_for(size_t bytes)
{
    return (fl_gpu_batch_memory){.staging_size = fl_scratch_round(bytes / 8 * STAGING_EIGHTHS),
                                 .device_size = bytes};
}

size_t fl_gpu_row_bytes(const fl_pack *pack, const fl_patchify *patchify, int channels,
                        fl_size size, fl_size padding)
{
    size_t pixels = (size_t)(size.height + padding.height) * (size.width + padding.width);
    return pixels * channels * FL_MAX(patchify->frames, 1) * fl_dtype_size(pack->dtype);
}

static uint8_t *staging_of(const fl_gpu_batch *gpu_batch, const void *on_device)
{
    if (!gpu_batch->memory.staging)
        return NULL;
    return gpu_batch->memory.staging + ((const uint8_t *)on_device - gpu_batch->memory.device);
}

void fl_gpu_batch_open(fl_gpu_batch *gpu_batch, const fl_gpu_batch_format *format)
{
    char *device = (char *)gpu_batch->memory.device;
    gpu_batch->format = *format;
    gpu_batch->mix.count = 0;
    fl_gpu_batch_fill *fill = &gpu_batch->fill;
    *fill = (fl_gpu_batch_fill){
        .upload = {device, .ends = gpu_batch->upload_ends},
        .work = {device + gpu_batch->memory.staging_size, .ends = gpu_batch->work_ends}};
    fill->upload.max_ends = fill->work.max_ends = FL_GPU_BATCH_MAX_GAPS;
    gpu_batch->overflowed = fl_scratch_take(&fill->upload, 1, sizeof(uint32_t));
    gpu_batch->packing = fl_scratch_take(&fill->upload, 1, sizeof *gpu_batch->packing);
    if (gpu_batch->memory.staging)
        memset(staging_of(gpu_batch, gpu_batch->overflowed), 0, sizeof(uint32_t));
}

bool fl_gpu_batch_overflowed(const fl_gpu_batch *gpu_batch)
{
    return *(const uint32_t *)staging_of(gpu_batch, gpu_batch->overflowed) != 0;
}

/* Counts the tasks and the results too, which get their places when the GPU batch closes. */
static bool fits(const fl_gpu_batch *gpu_batch)
{
    const fl_gpu_batch_fill *fill = &gpu_batch->fill;
    size_t tasks = fl_scratch_room(&fill->upload, fill->steps * sizeof(fl_cuda_task));
    size_t results = fl_scratch_room(&fill->work, fill->results);
    return fill->upload.used + tasks <= gpu_batch->memory.staging_size &&
           fill->work.used + results <=
               gpu_batch->memory.device_size - gpu_batch->memory.staging_size;
}

/* The `upload` of fl_cuda_memory. If the table does not fit, the row that wants it is refused. */
static const void *upload_table(void *context, const void *table, size_t bytes, bool shared)
{
    fl_gpu_batch *gpu_batch = context;
    for (int i = 0; shared && i < gpu_batch->fill.tables; i++)
        if (gpu_batch->tables[i].host == table && gpu_batch->tables[i].bytes == bytes)
            return gpu_batch->tables[i].device;
    void *on_device = fl_scratch_take(&gpu_batch->fill.upload, 1, bytes);
    if (gpu_batch->memory.staging && fits(gpu_batch))
        memcpy(staging_of(gpu_batch, on_device), table, bytes);
    if (shared && gpu_batch->fill.tables < FL_GPU_BATCH_MAX_TABLES) {
        gpu_batch->tables[gpu_batch->fill.tables].host = table;
        gpu_batch->tables[gpu_batch->fill.tables].bytes = bytes;
        gpu_batch->tables[gpu_batch->fill.tables++].device = on_device;
    }
    return on_device;
}

static fl_patch take_patch(const fl_gpu_batch *gpu_batch, fl_scratch *scratch, fl_rect rect)
{
    fl_patch patch = {.channels = gpu_batch->channels, .rect = rect, .dtype = gpu_batch->dtype};
    patch.stride = (ptrdiff_t)rect.width * fl_patch_pixel_bytes(&patch);
    patch.data = fl_scratch_take(scratch, rect.height, patch.stride);
    return patch;
}

/* A row on its way through its plans. */
typedef struct {
    fl_patch pixels;
    fl_step *latest;
    fl_patch partners[FL_MAX_INPUTS]; /* their results, by input */
    int turns[FL_MAX_STAGES];         /* the steps so far, by stage */
} progress;

/* The step gets its target later: keep_result gives it work memory, and closing gives the last one
 * its row of the results. */
static void add_step(fl_gpu_batch *gpu_batch, const fl_op *op, progress *p)
{
    fl_step *step = &gpu_batch->steps[gpu_batch->fill.steps++];
    *step = (fl_step){.stage = op->stage,
                      .turn = p->turns[op->stage]++,
                      .task = {.src = p->pixels, .dst = {.window = op->window}}};
    fl_cuda_memory memory = {&gpu_batch->fill.work, upload_table, gpu_batch, p->partners};
    step->kernel = fl_op_class_of(op)->describe_for_cuda(op, &memory, &step->task);
    p->latest = step;
}

static void keep_result(fl_gpu_batch *gpu_batch, progress *p)
{
    fl_cuda_target *target = &p->latest->task.dst;
    p->pixels = take_patch(gpu_batch, &gpu_batch->fill.work, target->window);
    *target = fl_cuda_patch_target(&p->pixels);
}

/* Narrowing leaves a crop at the end nothing to do, as the op before it computes only its box. */
static int count_working_ops(const fl_plan *plan)
{
    int count = fl_plan_count_before_pack(plan);
    for (; count > 1; count--) {
        const fl_op *last = &plan->ops[count - 1];
        const fl_op_class *class = fl_op_class_of(last);
        if (!class->copied_box || !fl_rect_equal(class->copied_box(last), last[-1].window))
            break;
    }
    return count;
}

static void add_unpacked_steps(fl_gpu_batch *gpu_batch, const fl_plan *plan, int count, progress *p)
{
    for (const fl_op *op = plan->ops; op < plan->ops + count; op++) {
        if (gpu_batch->format.fuse && fl_op_run_in_place(op, &p->pixels))
            continue;
        add_step(gpu_batch, op, p);
        keep_result(gpu_batch, p);
    }
}

/* The last of these steps also packs. If no op is left to do that, a crop of the whole image does.
 * Patches always take that step, with a kernel of their own. */
static void add_image_steps(fl_gpu_batch *gpu_batch, const fl_plan *plan, progress *p)
{
    bool fuse = gpu_batch->format.fuse;
    int count = fuse ? count_working_ops(plan) : fl_plan_count_before_pack(plan);
    bool patchifies = gpu_batch->format.patchify.side > 0;
    bool last_packs = fuse && count > 0 && !patchifies;
    add_unpacked_steps(gpu_batch, plan, count - last_packs, p);
    if (last_packs) {
        add_step(gpu_batch, &plan->ops[count - 1], p);
        return;
    }
    fl_op copy = {
        .kind = FL_OP_CROP, .stage = gpu_batch->format.pack_stage, .window = p->pixels.rect};
    add_step(gpu_batch, &copy, p);
    if (patchifies)
        p->latest->kernel = FL_CUDA_PATCHIFY;
}

static bool add_row(fl_gpu_batch *gpu_batch, const fl_gpu_image *image, const fl_plan *plan,
                    const fl_patch *sources)
{
    int ops = plan->count;
    for (int input = 1; input < FL_MAX_INPUTS; input++)
        ops += image->partners[input] ? image->partners[input]->count : 0;
    if (gpu_batch->fill.rows == FL_GPU_BATCH_MAX_ROWS ||
        gpu_batch->fill.steps + ops >= FL_GPU_BATCH_MAX_STEPS)
        return false;
    const fl_gpu_batch_format *format = &gpu_batch->format;
    fl_gpu_batch_row row = {.padding = image->padding[plan - image->plans]};
    row.bytes = fl_gpu_row_bytes(&format->pack, &format->patchify, plan->channels,
                                 fl_plan_size(plan), row.padding);
    progress p = {0};
    for (int input = FL_MAX_INPUTS - 1; input > 0; input--) {
        const fl_plan *partner = image->partners[input];
        if (!partner)
            continue;
        p.pixels = fl_patch_view(&sources[input], partner->source_window);
        add_unpacked_steps(gpu_batch, partner, partner->count, &p);
        p.partners[input] = p.pixels;
    }
    p.pixels = fl_patch_view(sources, plan->source_window);
    add_image_steps(gpu_batch, plan, &p);
    row.pack_step = gpu_batch->fill.steps - 1;
    for (int i = fl_plan_count_before_pack(plan); i < plan->count; i++) {
        fl_op op = plan->ops[i];
        op.stage = gpu_batch->format.pack_stage; /* which sorts it after the step that packs */
        add_step(gpu_batch, &op, &p);
    }
    row.last_step = gpu_batch->fill.steps - 1;
    gpu_batch->rows[gpu_batch->fill.rows++] = row;
    gpu_batch->fill.results += format->output ? 0 : row.bytes;
    return fits(gpu_batch);
}

/* Gives an input its room in the upload, and returns where its pixels will be on the device. A
 * coded image's step comes before any other, in the first stage, which is always `decode`. */
static fl_patch add_source(fl_gpu_batch *gpu_batch, fl_gpu_image *image, int input)
{
    fl_gpu_batch_fill *fill = &gpu_batch->fill;
    const fl_coded_image *coded = image->coded[input];
    if (!coded) {
        fl_patch pixels = take_patch(gpu_batch, &fill->upload, image->pixels[input].rect);
        image->staged[input] = staging_of(gpu_batch, pixels.data);
        return pixels;
    }
    const void *on_device = fl_scratch_take(&fill->upload, 1, coded->bytes);
    image->staged[input] = staging_of(gpu_batch, on_device);
    fl_step *step = &gpu_batch->steps[fill->steps++];
    *step = (fl_step){.kernel = FL_CUDA_JPEG, .stage = 0, .turn = -1};
    fill->coded++;
    return fl_cuda_task_jpeg(&step->task, coded, on_device, gpu_batch->channels,
                             gpu_batch->overflowed, &fill->work);
}

bool fl_gpu_batch_add(fl_gpu_batch *gpu_batch, fl_gpu_image *image)
{
    fl_gpu_batch_fill before = gpu_batch->fill;
    if (before.steps + FL_MAX_INPUTS > FL_GPU_BATCH_MAX_STEPS)
        return false;
    gpu_batch->dtype = image->plans->dtype;
    gpu_batch->channels = image->plans->channels;
    fl_patch sources[FL_MAX_INPUTS];
    for (int input = 0; input < FL_MAX_INPUTS; input++)
        if (fl_gpu_image_has_input(image, input))
            sources[input] = add_source(gpu_batch, image, input);
    for (int view = 0; view < image->count; view++) {
        if (!add_row(gpu_batch, image, &image->plans[view], sources)) {
            gpu_batch->fill = before;
            return false;
        }
    }
    return true;
}

void fl_gpu_copy_pixels(const fl_patch *pixels, uint8_t *out)
{
    size_t width = (size_t)pixels->rect.width * fl_patch_pixel_bytes(pixels);
    for (int y = 0; y < pixels->rect.height; y++)
        memcpy(out + y * width, pixels->data + y * pixels->stride, width);
}

void fl_gpu_image_stage(const fl_gpu_image *image)
{
    for (int input = 0; input < FL_MAX_INPUTS; input++) {
        if (image->coded[input])
            memcpy(image->staged[input], image->coded[input], image->coded[input]->bytes);
        else if (fl_gpu_image_has_input(image, input))
            fl_gpu_copy_pixels(&image->pixels[input], image->staged[input]);
    }
}

static int compare_rows(const void *a, const void *b)
{
    return ((const fl_gpu_batch_row *)a)->offset < ((const fl_gpu_batch_row *)b)->offset ? -1 : 1;
}

/* Along a plan the stage never decreases, and a partner's steps take their turns before the step
 * that draws it. So this order keeps each row's steps in sequence. */
static int compare_steps(const void *left, const void *right)
{
    const fl_step *a = left, *b = right;
    if (a->stage != b->stage)
        return a->stage - b->stage;
    if (a->turn != b->turn)
        return a->turn - b->turn;
    return (int)a->kernel - (int)b->kernel;
}

void fl_gpu_batch_close(fl_gpu_batch *gpu_batch)
{
    assert(gpu_batch->fill.rows > 0);
    fl_gpu_batch_fill *fill = &gpu_batch->fill;
    gpu_batch->mix.data = gpu_batch->results = fl_scratch_take(&fill->work, 1, fill->results);
    uint8_t *output = gpu_batch->format.output;
    size_t next = 0;
    qsort(gpu_batch->rows, fill->rows, sizeof *gpu_batch->rows, compare_rows);
    for (int i = 0; i < fill->rows; next += gpu_batch->rows[i++].bytes) {
        for (int step = gpu_batch->rows[i].pack_step; step <= gpu_batch->rows[i].last_step;
             step++) {
            fl_cuda_target *target = &gpu_batch->steps[step].task.dst;
            target->data = output ? output + gpu_batch->rows[i].offset : gpu_batch->results + next;
            target->layout = gpu_batch->format.pack.layout;
            target->dtype = gpu_batch->format.pack.dtype;
            target->packing = gpu_batch->packing;
            target->patchify = gpu_batch->format.patchify;
            target->padding = gpu_batch->rows[i].padding;
        }
    }

    fl_cuda_packing_fill((fl_cuda_packing *)staging_of(gpu_batch, gpu_batch->packing),
                         &gpu_batch->format.pack, gpu_batch->channels);
    gpu_batch->tasks = fl_scratch_take(&fill->upload, fill->steps, sizeof *gpu_batch->tasks);
    fl_cuda_task *staged = (fl_cuda_task *)staging_of(gpu_batch, gpu_batch->tasks);
    qsort(gpu_batch->steps, fill->steps, sizeof *gpu_batch->steps, compare_steps);
    for (int i = 0; i < fill->steps; i++)
        staged[i] = gpu_batch->steps[i].task;
}

fl_cuda_batch fl_gpu_batch_launch_at(const fl_gpu_batch *gpu_batch, int first)
{
    fl_cuda_batch batch = {.kernel = gpu_batch->steps[first].kernel,
                           .tasks = gpu_batch->tasks + first,
                           .channels = gpu_batch->channels,
                           .dtype = gpu_batch->dtype};
    const fl_step *start = &gpu_batch->steps[first],
                  *end = &gpu_batch->steps[gpu_batch->fill.steps];
    for (const fl_step *step = start; step < end && compare_steps(start, step) == 0; step++) {
        batch.count++;
        batch.tiles += fl_cuda_tiles(step->task.dst.window);
    }
    return batch;
}
