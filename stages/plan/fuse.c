/* Shortens a plan without changing a byte of its result. */
#include "stages/plan/plan.h"

static bool is_table(const fl_op *op)
{
    return op->kind == FL_OP_TONE && op->tone.rule == FL_TONE_FIXED;
}

static bool is_identity(const uint8_t *table)
{
    for (int level = 0; level < FL_LEVELS; level++)
        if (table[level] != level)
            return false;
    return true;
}

static bool changes_nothing(const fl_op *op)
{
    if (!fl_size_equal(op->in, op->out))
        return false;
    if (op->kind == FL_OP_CROP)
        return op->crop.top == 0 && op->crop.left == 0;
    if (is_table(op))
        return is_identity(op->tone.table);
    return op->kind == FL_OP_RESAMPLE && !op->resample.mirror;
}

/* A resample flips for free, by writing its columns in the other order. */
static bool absorb_flip(fl_op *earlier, const fl_op *op)
{
    if (earlier->kind != FL_OP_RESAMPLE || op->kind != FL_OP_FLIP || op->flip != FL_HORIZONTAL)
        return false;
    earlier->resample.mirror = !earlier->resample.mirror;
    return true;
}

static bool absorb_table(fl_op *earlier, const fl_op *op)
{
    if (earlier->kind != FL_OP_TONE || !is_table(op))
        return false;
    for (int level = 0; level < FL_LEVELS; level++)
        earlier->tone.table[level] = op->tone.table[earlier->tone.table[level]];
    return true;
}

static bool absorb(fl_op *earlier, const fl_op *op)
{
    return absorb_flip(earlier, op) || absorb_table(earlier, op);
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
