#include "pipeline/recipe/draw.h"

#include <assert.h>
#include <stdlib.h>

/* No sample reaches attempt UINT32_MAX, so a slice's draws are independent of its first row's. */
fl_rng fl_stage_slice_rng(const fl_stage *stage, fl_slice slice, int view)
{
    fl_draw_key key = {.seed = slice.seed,
                       .epoch = slice.epoch,
                       .position = slice.start,
                       .attempt = UINT32_MAX,
                       .view = (uint32_t)view};
    return fl_rng_at(key, stage->stream);
}

/* The stages before `views` are drawn once, as view 0, for all the views. */
static int view_for(const fl_recipe *recipe, int stage, int view)
{
    return stage < recipe->views_stage ? 0 : view;
}

static const fl_branch *branch_of_view(const fl_stage *stage, int view)
{
    const fl_branch *branch = stage->branches;
    for (; view >= branch->count; branch++)
        view -= branch->count;
    return branch;
}

int fl_recipe_view_at(const fl_recipe *recipe, int stage)
{
    const fl_stage *views = &recipe->stages[recipe->views_stage];
    int view = 0;
    for (int i = 0; i < views->branch_count && stage < views->end && recipe->format.views; i++)
        view += views->branches[i].end <= stage ? views->branches[i].count : 0;
    return view;
}

static const fl_branch *draw_branch(const fl_stage *stage, fl_rng *rng)
{
    double total = 0;
    for (int i = 0; i < stage->branch_count; i++)
        total += stage->branches[i].weight;
    double point = fl_rng_uniform(rng, (fl_range){0, total}), passed = 0;
    const fl_branch *branch = stage->branches;
    while ((passed += branch->weight) <= point && passed < total)
        branch++;
    return branch;
}

typedef struct {
    const fl_recipe *recipe;
    fl_slice slice;
    fl_draw_key key;
    fl_size bucket;
    int input; /* whose plan is being drawn */
    fl_plan *plan;
    fl_partner_start *partners;
    json_t *notes;
    fl_error *err;
} walk;

static json_t *start_notes(const walk *w, int index)
{
    const fl_stage *stage = &w->recipe->stages[index];
    bool per_view = w->recipe->format.views > 0 && index >= w->recipe->views_stage &&
                    (stage->def->role < FL_ROLE_BATCH || stage->def->draw);
    if (!w->notes || (w->key.view > 0 && !per_view))
        return NULL;
    json_t *object = json_pack("{s:s, s:s*}", "stage", stage->def->name, "id", stage->id);
    if (per_view)
        json_object_set_new(object, "view", json_integer(w->key.view));
    return json_array_append_new(w->notes, object) == 0 ? object : NULL;
}

/* Uses a separate random stream, so that `p` changes whether a stage applies but not what it
 * draws. */
static bool is_applied(const fl_stage *stage, fl_draw_key key)
{
    double p = fl_stage_phase(stage, key.epoch)->p;
    fl_rng rng = fl_rng_at(key, ~stage->stream);
    return p >= 1 || fl_rng_chance(&rng, p);
}

/* Each partner is followed by the numbers of the partners that earlier stages may give it. So an
 * input keeps its number, and its draws, whichever stages are applied. */
static int partner_input(const fl_stage *stage, int input, int partner)
{
    return input + (1 + partner) * stage->inputs_before;
}

static uint32_t find_partners(const fl_recipe *recipe, fl_draw_key key, int input, int end)
{
    uint32_t found = 0;
    for (int i = 0; i < end; i++) {
        const fl_stage *stage = &recipe->stages[i];
        int count = stage->def->partners > 0 && is_applied(stage, key) ? stage->def->partners : 0;
        for (int partner = 0; partner < count; partner++) {
            int number = partner_input(stage, input, partner);
            found |= 1u << number | find_partners(recipe, fl_partner_key(key, number), number, i);
        }
    }
    return found;
}

uint32_t fl_recipe_partners(const fl_recipe *recipe, fl_draw_key key)
{
    return recipe->inputs > 1 ? find_partners(recipe, key, 0, recipe->stage_count) : 0;
}

static fl_status draw_stages(const walk *w, int first, int end);

/* Takes the partners of the stage at `index` through the stages before it. */
static fl_status draw_partners(const walk *w, int index, fl_draw *draw, fl_partner *partners)
{
    const fl_stage *stage = &w->recipe->stages[index];
    fl_note(draw, "{s:[]}", "partners");
    for (int i = 0; i < stage->def->partners; i++) {
        walk own = *w;
        own.input = partner_input(stage, w->input, i);
        own.plan = w->partners[own.input].plan;
        if (draw->notes) {
            json_t *notes = json_pack("{s:I, s:[]}", "index",
                                      (json_int_t)w->partners[own.input].index, "stages");
            bool is_kept =
                json_array_append_new(json_object_get(draw->notes, "partners"), notes) == 0;
            own.notes = is_kept ? json_object_get(notes, "stages") : NULL;
        }
        fl_status status = draw_stages(&own, 0, index);
        w->partners[own.input].has_failed = status != FL_OK;
        FL_TRY(status);
        partners[i] = (fl_partner){own.input, own.plan};
    }
    return FL_OK;
}

static fl_status draw_stage(const walk *w, int index)
{
    const fl_stage *stage = &w->recipe->stages[index];
    const fl_phase *phase = fl_stage_phase(stage, w->slice.epoch);
    int view = view_for(w->recipe, index, (int)w->key.view);
    fl_draw_key key = w->key;
    key.view = (uint32_t)view;
    if (w->input > 0)
        key = fl_partner_key(key, w->input);
    fl_partner partners[FL_MAX_LAYERS];
    fl_draw draw = {
        .plan = w->plan,
        .stage = index,
        .rng = fl_rng_at(key, stage->stream),
        .slice_rng = fl_stage_slice_rng(stage, w->slice, view),
        .notes = start_notes(w, index),
        .pillow = w->recipe->pillow,
        .view = view,
        .partners = partners,
        .bucket = w->bucket,
    };
    bool applied = is_applied(stage, key);
    if (stage->takes_p)
        fl_note(&draw, "{s:b}", "applied", applied);
    if (!applied)
        return FL_OK;
    if (stage->def->partners > 0)
        FL_TRY(draw_partners(w, index, &draw, partners));
    if (stage->branches) {
        const fl_branch *branch = stage->def->branching == FL_BRANCH_ONE
                                      ? draw_branch(stage, &draw.rng)
                                      : branch_of_view(stage, view);
        fl_note(&draw, "{s:i}", "branch", (int)(branch - stage->branches));
        return draw_stages(w, branch->first, branch->end);
    }
    if (stage->def->draw && stage->def->draw(phase->opts, &draw, w->err) != FL_OK)
        return fl_error_context(w->err, "%s", fl_stage_label(stage));
    return FL_OK;
}

static fl_status draw_stages(const walk *w, int first, int end)
{
    for (int i = first; i < end; i = w->recipe->stages[i].end)
        FL_TRY(draw_stage(w, i));
    return FL_OK;
}

fl_status fl_recipe_draw(const fl_recipe *recipe, fl_slice slice, fl_draw_key key, fl_size bucket,
                         fl_plan *plan, fl_partner_start *partners, json_t *notes, fl_error *err)
{
    assert(key.epoch == slice.epoch && (partners || !fl_recipe_partners(recipe, key)));
    assert(key.view < (uint32_t)FL_MAX(recipe->format.views, 1));
    walk w = {.recipe = recipe,
              .slice = slice,
              .key = key,
              .bucket = bucket,
              .plan = plan,
              .partners = partners,
              .notes = notes,
              .err = err};
    return draw_stages(&w, 0, recipe->stage_count);
}

fl_status fl_recipe_draw_for_size(const fl_recipe *recipe, fl_slice slice, fl_draw_key key,
                                  fl_size bucket, fl_plan *plan, fl_error *err)
{
    fl_plan *plans = calloc(recipe->inputs, sizeof *plans);
    if (!plans)
        return fl_fail_memory(err);
    fl_partner_start partners[FL_MAX_INPUTS];
    for (int input = 1; input < recipe->inputs; input++) {
        partners[input] = (fl_partner_start){.plan = &plans[input]};
        fl_plan_start(&plans[input], plan->source, plan->dtype, plan->channels);
    }
    fl_status status = fl_recipe_draw(recipe, slice, key, bucket, plan, partners, NULL, err);
    for (int input = 1; input < recipe->inputs; input++)
        fl_plan_free(&plans[input]);
    free(plans);
    return status;
}

typedef struct {
    const fl_recipe *recipe;
    fl_slice slice;
    fl_size bucket;
    int view, last;
} size_query;

static fl_size size_after(const size_query *s, int first, int end, fl_size size);

/* The size is known only if every branch gives the same one. */
static fl_size size_after_one_of(const size_query *s, int index, fl_size in)
{
    const fl_stage *stage = &s->recipe->stages[index];
    size_query whole = *s;
    whole.last = s->recipe->stage_count;
    fl_size common = in;
    bool agreed = true;
    for (const fl_branch *b = stage->branches; b < stage->branches + stage->branch_count; b++) {
        if (b->first <= s->last && s->last < b->end)
            return size_after(s, b->first, b->end, in);
        fl_size size = size_after(&whole, b->first, b->end, in);
        agreed &= b == stage->branches || fl_size_equal(size, common);
        common = size;
    }
    return agreed ? common : (fl_size){0, 0};
}

static fl_size size_after(const size_query *s, int first, int end, fl_size size)
{
    for (int i = first; i < end && i <= s->last; i = s->recipe->stages[i].end) {
        const fl_stage *stage = &s->recipe->stages[i];
        fl_rng rng = fl_stage_slice_rng(stage, s->slice, view_for(s->recipe, i, s->view));
        if (stage->def->branching == FL_BRANCH_ONE) {
            size = size_after_one_of(s, i, size);
        } else if (stage->def->branching == FL_BRANCH_ALL) {
            const fl_branch *branch = branch_of_view(stage, s->view);
            size = size_after(s, branch->first, branch->end, size);
        } else if (stage->def->shared_size) {
            const fl_phase *phase = fl_stage_phase(stage, s->slice.epoch);
            fl_size in = stage->def->takes_bucket ? s->bucket : size;
            fl_size out = phase->p > 0 ? stage->def->shared_size(phase->opts, &rng, in) : size;
            size = phase->p >= 1 || fl_size_equal(out, size) ? out : (fl_size){0, 0};
        }
    }
    return size;
}

fl_size fl_recipe_shared_size(const fl_recipe *recipe, fl_slice slice, fl_size bucket, int view,
                              int last)
{
    assert(view >= 0 && view < FL_MAX(recipe->format.views, 1));
    size_query query = {
        .recipe = recipe, .slice = slice, .bucket = bucket, .view = view, .last = last};
    return size_after(&query, 0, recipe->stage_count, (fl_size){0});
}

fl_status fl_recipe_batch_shape(const fl_recipe *recipe, int64_t count, fl_size size, int last,
                                fl_shape *shape, fl_error *err)
{
    assert(last >= fl_recipe_find(recipe, FL_ROLE_BATCH));
    *shape = fl_format_stacked_shape(&recipe->format, count, size);
    for (int i = 0; i <= last && i < recipe->stage_count; i++)
        if (recipe->stages[i].def->batch.reshape)
            FL_TRY(
                recipe->stages[i].def->batch.reshape(recipe->stages[i].phases->opts, shape, err));
    return FL_OK;
}
