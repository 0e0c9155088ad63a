#include "stages/plan/plan.h"

#include <string.h>

#include "stages/objects/objects.h"

enum { MAX_WINDOW_PIXELS = 1 << 28, MAX_PAIR_SIDE = 1 << 24 };

void fl_plan_start(fl_plan *plan, fl_size source, fl_dtype dtype, int channels)
{
    plan->source = source;
    plan->dtype = dtype;
    plan->channels = channels;
    plan->source_window = fl_rect_whole(source);
    plan->count = 0;
    plan->objects = NULL;
    fl_arena_reset(&plan->arena);
}

void fl_plan_free(fl_plan *plan)
{
    fl_arena_free(&plan->arena);
}

fl_size fl_plan_size(const fl_plan *plan)
{
    return plan->count > 0 ? plan->ops[plan->count - 1].out : plan->source;
}

int fl_plan_count_before_pack(const fl_plan *plan)
{
    int count = plan->count;
    while (count > 0 && fl_op_class_of(&plan->ops[count - 1])->run_packed)
        count--;
    return count;
}

fl_status fl_plan_add(fl_plan *plan, fl_op op, fl_error *err)
{
    if (plan->count == FL_MAX_OPS)
        return fl_fail(err, FL_ERR_VALUE, "the recipe takes more than %d steps for one image",
                       FL_MAX_OPS);
    assert(fl_op_class_of(&op)->run_packed || fl_plan_count_before_pack(plan) == plan->count);
    op.in = fl_plan_size(plan);
    op.window = fl_rect_whole(op.out);
    plan->ops[plan->count++] = op;
    return plan->objects ? fl_objects_follow(plan->objects, &op, err) : FL_OK;
}

int fl_plan_spare_factor(const fl_plan *plan)
{
    for (const fl_op *op = plan->ops; op < plan->ops + plan->count; op++) {
        const fl_op_class *class = fl_op_class_of(op);
        if (!class->shrink)
            break;
        if (class->spare_factor)
            return class->spare_factor(op);
    }
    return 1;
}

bool fl_plan_runs_on_cuda(const fl_plan *plan)
{
    for (const fl_op *op = plan->ops; op < plan->ops + plan->count; op++)
        if (!fl_op_class_of(op)->describe_for_cuda)
            return false;
    return true;
}

void fl_plan_shrink(fl_plan *plan, int factor)
{
    assert(factor >= 2 && factor <= fl_plan_spare_factor(plan));
    fl_size size = plan->source = fl_size_shrunk(plan->source, factor);
    plan->source_window = fl_rect_whole(size);
    for (fl_op *op = plan->ops;; op++) {
        const fl_op_class *class = fl_op_class_of(op);
        class->shrink(op, size, factor);
        op->in = size;
        size = op->out;
        op->window = fl_rect_whole(size);
        if (class->spare_factor) /* it has kept its size, so the later ops stay as they are */
            return;
    }
}

static int count_head(const fl_plan *plan, int stage)
{
    int count = 0;
    while (count < plan->count && plan->ops[count].stage < stage)
        count++;
    return count;
}

void fl_plan_copy_head(fl_plan *head, const fl_plan *plan, int stage)
{
    fl_plan_start(head, plan->source, plan->dtype, plan->channels);
    head->count = count_head(plan, stage);
    memcpy(head->ops, plan->ops, head->count * sizeof *head->ops);
}

void fl_plan_drop_head(fl_plan *plan, int stage)
{
    int dropped = count_head(plan, stage);
    if (dropped > 0)
        plan->source = plan->ops[dropped - 1].out;
    plan->source_window = fl_rect_whole(plan->source);
    plan->count -= dropped;
    memmove(plan->ops, plan->ops + dropped, plan->count * sizeof *plan->ops);
}

void fl_plan_follow(fl_plan *mask, const fl_plan *image, fl_dtype dtype, int fill)
{
    fl_pairing pairing = {
        .scale = 1, .channels = 1, .is_nearest = true, .fill = fill, .dtype = dtype};
    /* Only a larger scale can fail. */
    (void)fl_plan_follow_pair(mask, image, &pairing, &(fl_error){0});
}

fl_status fl_plan_follow_pair(fl_plan *pair, const fl_plan *image, const fl_pairing *pairing,
                              fl_error *err)
{
    int scale = pairing->scale;
    assert(scale >= 1 && scale <= FL_MAX_PAIR_SCALE);
    assert(pairing->fill != FL_SAME_FILL ||
           (pairing->channels == image->channels && pairing->dtype == image->dtype &&
            !pairing->is_nearest));
    fl_plan_start(pair, fl_size_enlarged(image->source, scale), pairing->dtype, pairing->channels);
    for (int i = 0; i < image->count; i++) {
        const fl_op_class *class = fl_op_class_of(&image->ops[i]);
        if (!class->adapt_to_pair)
            continue;
        fl_op *op = &pair->ops[pair->count++];
        *op = image->ops[i];
        if (scale > 1 && FL_MAX(op->out.height, op->out.width) > MAX_PAIR_SIDE / scale)
            return fl_fail(err, FL_ERR_VALUE, "a side would be over the limit of %d",
                           MAX_PAIR_SIDE);
        op->in = fl_size_enlarged(op->in, scale);
        op->out = fl_size_enlarged(op->out, scale);
        op->window = fl_rect_whole(op->out);
        FL_TRY(class->adapt_to_pair(op, pairing, &pair->arena, err));
    }
    return FL_OK;
}

bool fl_plan_matrix(const fl_plan *plan, double matrix[9])
{
    fl_transform total = fl_transform_shift(0, 0), step;
    for (const fl_op *op = plan->ops; op < plan->ops + plan->count; op++) {
        if (!fl_op_class_of(op)->map_points(op, &step))
            return false;
        total = fl_transform_product(step, total);
    }
    for (int i = 0; i < 9; i++) {
        matrix[i] = total.m[i / 3][i % 3] / total.m[2][2] + 0.0; /* adding turns -0 into 0 */
        if (!isfinite(matrix[i])) /* a perspective has sent the source's corner to infinity */
            return false;
    }
    return true;
}

static bool changes_nothing(const fl_op *op)
{
    const fl_op_class *class = fl_op_class_of(op);
    return class->changes_nothing && fl_op_keeps_size(op) && class->changes_nothing(op);
}

static bool absorb(fl_op *op, const fl_op *next)
{
    const fl_op_class *class = fl_op_class_of(op);
    return class->absorb && class->absorb(op, next);
}

void fl_plan_fuse(fl_plan *plan)
{
    int kept = 0;
    for (int i = 0; i < plan->count; i++) {
        const fl_op *op = &plan->ops[i];
        if (!changes_nothing(op) && !(kept > 0 && absorb(&plan->ops[kept - 1], op)))
            plan->ops[kept++] = *op;
    }
    plan->count = kept;
}

void fl_plan_narrow(fl_plan *plan)
{
    fl_plan_narrow_to(plan, fl_rect_whole(fl_plan_size(plan)));
}

void fl_plan_narrow_to(fl_plan *plan, fl_rect needed)
{
    assert(!fl_rect_is_empty(needed));
    assert(fl_rect_contains(fl_rect_whole(fl_plan_size(plan)), needed));
    for (int i = plan->count - 1; i >= 0; i--) {
        fl_op *op = &plan->ops[i];
        op->window = needed;
        needed = fl_op_class_of(op)->source(op);
    }
    plan->source_window = needed;
}

void fl_plan_partner_sources(const fl_plan *plan, fl_rect sources[FL_MAX_INPUTS])
{
    for (const fl_op *op = plan->ops; op < plan->ops + plan->count; op++)
        if (fl_op_class_of(op)->partner_sources)
            fl_op_class_of(op)->partner_sources(op, sources);
}

fl_status fl_plan_check(const fl_plan *plan, fl_error *err)
{
    if (!fl_pixel_format_of(plan->dtype, plan->channels))
        return fl_fail(err, FL_ERR_TYPE, "images of %d channels are not supported", plan->channels);
    /* No deep window takes more memory than the largest of RGB. */
    int pixel_bytes = FL_MAX(plan->channels * fl_value_bytes(plan->dtype), FL_COLOR_CHANNELS);
    int64_t max_pixels = (int64_t)MAX_WINDOW_PIXELS * FL_COLOR_CHANNELS / pixel_bytes;
    bool grown = false; /* until then, the image is no larger than the decoder has allowed */
    for (const fl_op *op = plan->ops; op < plan->ops + plan->count; op++) {
        if (!fl_op_accepts(op, plan->dtype, plan->channels))
            return fl_fail(err, FL_ERR_TYPE, "the %s step cannot take images of %d channel%s of %s",
                           fl_op_class_of(op)->name, plan->channels, plan->channels == 1 ? "" : "s",
                           fl_dtype_names[plan->dtype]);
        grown |= op->out.height > op->in.height || op->out.width > op->in.width;
        if (grown && (int64_t)op->window.height * op->window.width > max_pixels)
            return fl_fail(err, FL_ERR_VALUE,
                           "the image would grow to %s, over the limit of %lld pixels",
                           fl_size_describe((fl_size){op->window.height, op->window.width}).text,
                           (long long)max_pixels);
    }
    return FL_OK;
}
