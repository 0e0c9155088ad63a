#include "pipeline/engine/cuda/gpu_batch.h"

#include <stdlib.h>
#include <string.h>

void fl_wave_open(fl_wave *wave, const fl_wave_format *format)
{
    char *device = (char *)wave->memory.device;
    wave->format = *format;
    wave->mix.count = 0;
    wave->fill = (fl_wave_fill){{device}, {device + wave->memory.staging_size}};
}

static uint8_t *staging_of(const fl_wave *wave, const void *on_device)
{
    return wave->memory.staging + ((const uint8_t *)on_device - wave->memory.device);
}

/* Counts the tasks and the results too, which get their places when the wave closes. */
static bool fits(const fl_wave *wave)
{
    const fl_wave_fill *fill = &wave->fill;
    size_t tasks = fl_scratch_round(fill->steps * sizeof(fl_cuda_task));
    size_t results = fl_scratch_round(fill->results) * (wave->format.may_mix ? 2 : 1);
    return fill->upload.used + tasks <= wave->memory.staging_size &&
           fill->work.used + results <= wave->memory.device_size - wave->memory.staging_size;
}

/* Gives the device's address for a copy of a picture's own table. */
static const void *stage_table(fl_wave *wave, const void *table, size_t bytes)
{
    void *on_device = fl_scratch_take(&wave->fill.upload, 1, bytes);
    if (fits(wave))
        memcpy(staging_of(wave, on_device), table, bytes);
    return on_device;
}

/* The same for a table of the recipe, which is staged only once. */
static const void *share_table(fl_wave *wave, const void *table, size_t bytes)
{
    for (int i = 0; i < wave->fill.tables; i++)
        if (wave->tables[i].host == table)
            return wave->tables[i].device;
    const void *on_device = stage_table(wave, table, bytes);
    if (wave->fill.tables < FL_WAVE_MAX_TABLES) {
        wave->tables[wave->fill.tables].host = table;
        wave->tables[wave->fill.tables++].device = on_device;
    }
    return on_device;
}

static fl_cuda_launcher *describe_warp(fl_wave *wave, fl_warp warp, fl_cuda_task *task)
{
    size_t side = warp.elastic.cells + 3, points = (size_t)warp.out.height * warp.out.width;
    if (warp.grid)
        warp.grid = share_table(wave, warp.grid, points * sizeof(fl_point));
    if (warp.elastic.knots)
        warp.elastic.knots = stage_table(wave, warp.elastic.knots, side * side * sizeof(fl_point));
    return fl_cuda_task_warp(task, &warp);
}

/* The one place that knows every kind of op. */
static fl_cuda_launcher *describe(fl_wave *wave, const fl_op *op, fl_cuda_task *task)
{
    switch (op->kind) {
    case FL_OP_CROP:
        return fl_cuda_task_crop(task, op->crop.top, op->crop.left, op->crop.fill);
    case FL_OP_FLIP:
        return fl_cuda_task_flip(task, op->flip, op->in);
    case FL_OP_RESAMPLE:
        return fl_cuda_task_resample(task, &op->resample, &wave->fill.work);
    case FL_OP_WARP:
        return describe_warp(wave, op->warp, task);
    case FL_OP_TONE:
        return fl_cuda_task_tone(task, &op->tone, op->in, &wave->fill.work);
    case FL_OP_COLOR:
        return fl_cuda_task_color(task, &op->color);
    case FL_OP_SHARPEN:
        return fl_cuda_task_sharpen(task, op->sharpness, op->in);
    case FL_OP_BLUR:
        return fl_cuda_task_blur(task, &op->blur, op->in);
    case FL_OP_ERASE:
        return fl_cuda_task_erase(task, &op->erase);
    }
    return NULL;
}

static fl_patch take_patch(fl_scratch *scratch, fl_rect rect, int channels)
{
    size_t stride = (size_t)rect.width * channels;
    return (fl_patch){fl_scratch_take(scratch, rect.height, stride), (ptrdiff_t)stride, channels,
                      rect};
}

/* A picture on its way through its plan. */
typedef struct {
    fl_patch pixels;
    fl_step *latest; /* NULL before the first */
} progress;

/* Leaves the step without a target, since only what follows tells which it needs. */
static void add_step(fl_wave *wave, const fl_op *op, progress *p)
{
    fl_step *step = &wave->steps[wave->fill.steps++];
    bool same_stage = p->latest && p->latest->stage == op->stage;
    *step = (fl_step){.stage = op->stage,
                      .turn = same_stage ? p->latest->turn + 1 : 0,
                      .task = {p->pixels, {.window = op->window}}};
    step->launch = describe(wave, op, &step->task);
    p->latest = step;
}

static void keep_result(fl_wave *wave, progress *p)
{
    fl_cuda_target *target = &p->latest->task.dst;
    p->pixels = take_patch(&wave->fill.work, target->window, wave->channels);
    target->data = p->pixels.data;
    target->pack = fl_cuda_interleaved();
}

/* Narrowing leaves a crop at the end nothing to do, as the op before it computes only its box. */
static int count_working_ops(const fl_plan *plan)
{
    int count = fl_plan_count_before_pack(plan);
    for (; count > 1 && plan->ops[count - 1].kind == FL_OP_CROP; count--) {
        fl_rect box = fl_crop_source(&plan->ops[count - 1]);
        if (memcmp(&box, &plan->ops[count - 2].window, sizeof box) != 0)
            break;
    }
    return count;
}

/* The last of these steps packs. */
static void add_picture_steps(fl_wave *wave, const fl_plan *plan, progress *p)
{
    bool fuse = wave->format.fuse;
    int count = fuse ? count_working_ops(plan) : fl_plan_count_before_pack(plan);
    for (const fl_op *op = plan->ops; op < plan->ops + count; op++) {
        if (fuse && op == &plan->ops[count - 1]) {
            add_step(wave, op, p);
            return;
        }
        if (fuse && op->kind == FL_OP_CROP && fl_crop_in_place(op, &p->pixels))
            continue;
        add_step(wave, op, p);
        keep_result(wave, p);
    }
    fl_op copy = {FL_OP_CROP, wave->format.pack_stage, .window = p->pixels.rect};
    add_step(wave, &copy, p);
}

static bool add_row(fl_wave *wave, const fl_plan *plan, const fl_patch *source)
{
    if (wave->fill.rows == FL_WAVE_MAX_ROWS || wave->fill.steps + plan->count >= FL_WAVE_MAX_STEPS)
        return false;
    fl_size size = fl_plan_size(plan);
    size_t values = (size_t)size.height * size.width * plan->channels;
    fl_wave_row row = {.bytes = values * fl_dtype_size(wave->format.pack.dtype),
                       .first_step = wave->fill.steps};
    progress p = {fl_patch_view(source, plan->source_window)};
    add_picture_steps(wave, plan, &p);
    row.pack_step = wave->fill.steps - 1;
    for (int i = fl_plan_count_before_pack(plan); i < plan->count; i++) {
        fl_op erase = plan->ops[i];
        erase.stage = wave->format.pack_stage; /* which sorts it after the step that packs */
        add_step(wave, &erase, &p);
    }
    row.last_step = wave->fill.steps - 1;
    wave->rows[wave->fill.rows++] = row;
    wave->fill.results += row.bytes;
    return fits(wave);
}

bool fl_wave_add(fl_wave *wave, const fl_plan *plans, int count, fl_patch *staged)
{
    fl_wave_fill before = wave->fill;
    wave->channels = plans->channels;
    fl_patch source = take_patch(&wave->fill.upload, staged->rect, plans->channels);
    for (const fl_plan *plan = plans; plan < plans + count; plan++) {
        if (!add_row(wave, plan, &source)) {
            wave->fill = before;
            return false;
        }
    }
    *staged = source;
    staged->data = staging_of(wave, source.data);
    return true;
}

void fl_wave_drop(fl_wave *wave, int row)
{
    fl_wave_row *dropped = &wave->rows[row];
    for (int step = dropped->first_step; step <= dropped->last_step; step++)
        wave->steps[step].launch = NULL;
    wave->fill.results -= dropped->bytes;
    wave->fill.dropped++;
    dropped->bytes = 0;
}

static void remove_dropped_rows(fl_wave *wave)
{
    int kept = 0;
    for (int i = 0; i < wave->fill.rows; i++)
        if (wave->rows[i].bytes > 0)
            wave->rows[kept++] = wave->rows[i];
    wave->fill.rows = kept;
    wave->fill.dropped = 0;
}

/* The rows cannot find their steps afterwards. */
static void remove_dropped_steps(fl_wave *wave)
{
    int kept = 0;
    for (int i = 0; i < wave->fill.steps; i++)
        if (wave->steps[i].launch)
            wave->steps[kept++] = wave->steps[i];
    wave->fill.steps = kept;
}

static int compare_rows(const void *a, const void *b)
{
    return ((const fl_wave_row *)a)->offset < ((const fl_wave_row *)b)->offset ? -1 : 1;
}

/* A plan's stages never go back, so this order keeps each picture's own. */
static int compare_steps(const void *left, const void *right)
{
    const fl_step *a = left, *b = right;
    if (a->stage != b->stage)
        return a->stage - b->stage;
    if (a->turn != b->turn)
        return a->turn - b->turn;
    uintptr_t first = (uintptr_t)a->launch, second = (uintptr_t)b->launch;
    return (first > second) - (first < second);
}

void fl_wave_close(fl_wave *wave)
{
    fl_wave_fill *fill = &wave->fill;
    uint8_t *next = fl_scratch_take(&fill->work, 1, fill->results);
    wave->mix.src = wave->results = next;
    if (wave->mix.count > 0)
        wave->results = wave->mix.dst = fl_scratch_take(&fill->work, 1, fill->results);
    remove_dropped_rows(wave);
    qsort(wave->rows, fill->rows, sizeof *wave->rows, compare_rows);
    for (int i = 0; i < fill->rows; next += wave->rows[i++].bytes) {
        for (int step = wave->rows[i].pack_step; step <= wave->rows[i].last_step; step++) {
            fl_cuda_target *target = &wave->steps[step].task.dst;
            target->data = next;
            target->pack = wave->format.pack;
        }
    }

    remove_dropped_steps(wave);
    wave->tasks = fl_scratch_take(&fill->upload, fill->steps, sizeof *wave->tasks);
    fl_cuda_task *staged = (fl_cuda_task *)staging_of(wave, wave->tasks);
    qsort(wave->steps, fill->steps, sizeof *wave->steps, compare_steps);
    for (int i = 0; i < fill->steps; i++)
        staged[i] = wave->steps[i].task;
}

fl_cuda_batch fl_wave_launch_at(const fl_wave *wave, int first)
{
    fl_cuda_batch batch = {wave->tasks + first, .channels = wave->channels};
    const fl_step *start = &wave->steps[first], *end = &wave->steps[wave->fill.steps];
    for (const fl_step *step = start; step < end && compare_steps(start, step) == 0; step++) {
        batch.count++;
        batch.tiles += fl_cuda_tiles(step->task.dst.window);
    }
    return batch;
}
