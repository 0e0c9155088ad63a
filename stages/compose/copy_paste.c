/* SimpleCopyPaste, of torchvision's references for detection. */
#include "stages/compose/compose.h"
#include "stages/objects/objects.h"

enum { MAX_PASTED_PIXELS = 1 << 28 };

typedef struct {
    int margin;
} copy_paste_opts;

static const fl_option options[] = {
    FL_OPT(copy_paste_opts, margin, INT, .def = "2", .max = 64,
           .help = "the pixels around each object that are pasted with it; 2 matches torchvision's "
                   "blending"),
    {0},
};

static fl_status check_annotations(const void *opts, const fl_annotation_format *format,
                                   fl_error *err)
{
    (void)opts;
    if (!format || !format->has_masks)
        return fl_fail(
            err, FL_ERR_VALUE,
            "it needs objects with masks, but the dataset has none; use mosaic or mixup");
    return FL_OK;
}

static fl_status fit_partner(const fl_draw *d, fl_error *err)
{
    fl_draw own = {.plan = d->partners->plan, .stage = d->stage};
    fl_resample resample = {
        {FL_BILINEAR, .antialias = true}, fl_plan_size(own.plan), fl_plan_size(d->plan)};
    fl_op op = {.kind = FL_OP_RESAMPLE, .out = resample.out, .resample = resample};
    return fl_size_equal(resample.in, resample.out) ? FL_OK : fl_draw_op(&own, op, err);
}

/* Draws as many times as the partner has objects, removes those that never came up or that have no
 * pixel, and gives the union of the others' masks. */
static fl_status choose(fl_draw *d, fl_arena *scratch, fl_run_mask *united, fl_error *err)
{
    fl_objects *offered = d->partners->plan->objects;
    fl_arena *arena = &d->plan->arena;
    bool *is_drawn = fl_arena_alloc(arena, offered->count * sizeof *is_drawn);
    fl_run_mask *masks = fl_arena_alloc(arena, offered->count * sizeof *masks);
    if (!is_drawn || !masks)
        return fl_fail_memory(err);
    for (int i = 0; i < offered->count; i++)
        is_drawn[fl_rng_int(&d->rng, 0, offered->count - 1)] = true;
    fl_note(d, "{s:[]}", "pasted");
    for (int i = 0; i < offered->count; i++) {
        if (is_drawn[i]) {
            fl_arena_reset(scratch);
            FL_TRY(fl_instance_mask(offered, &offered->at[i], scratch, &masks[i], err));
            FL_TRY(fl_run_mask_copy(&masks[i], arena, err));
        }
        if (masks[i].count == 0)
            offered->at[i].box = (fl_box){0};
        else if (d->notes)
            json_array_append_new(json_object_get(d->notes, "pasted"), json_integer(i));
    }
    FL_TRY(fl_run_mask_unite(masks, offered->count, arena, united, err));
    fl_objects_remove_empty(offered);
    return FL_OK;
}

static void hide_keypoints(const fl_objects *objects, const fl_instance *object, fl_run_mask pasted)
{
    for (int i = 0; i < objects->format->keypoint_count; i++) {
        fl_keypoint *point = &object->keypoints[i];
        if (point->visibility == FL_POINT_VISIBLE &&
            fl_run_mask_holds(pasted, (int)point->x, (int)point->y))
            point->visibility = FL_POINT_HIDDEN;
    }
}

/* An object that was annotated without a mask keeps its box, unless all of that is covered. */
static fl_status cover_box(fl_objects *objects, fl_instance *object, fl_run_mask pasted,
                           fl_arena *scratch, fl_error *err)
{
    fl_vertex corners[4];
    fl_run_mask left;
    fl_box_corners(object->box, corners);
    FL_TRY(fl_run_mask_of_polygon((fl_polygon){4, corners}, objects->size, scratch, &left, err));
    FL_TRY(fl_run_mask_combine(&left, FL_MASK_SUBTRACT, pasted, scratch, err));
    if (left.count == 0)
        object->box = (fl_box){0};
    return FL_OK;
}

static fl_status cover(fl_objects *objects, fl_instance *object, fl_run_mask pasted,
                       fl_arena *scratch, fl_error *err)
{
    fl_arena_reset(scratch);
    hide_keypoints(objects, object, pasted);
    bool has_mask;
    FL_TRY(fl_instance_has_mask(objects, object, &has_mask, err));
    if (!has_mask)
        return cover_box(objects, object, pasted, scratch, err);
    fl_run_mask left;
    FL_TRY(fl_instance_mask(objects, object, scratch, &left, err));
    FL_TRY(fl_run_mask_combine(&left, FL_MASK_SUBTRACT, pasted, scratch, err));
    /* torchvision's masks_to_boxes ends a box at its last pixel, and not after it. */
    fl_rect bounds = fl_run_mask_bounds(left);
    object->box =
        fl_box_of_rect((fl_rect){bounds.top, bounds.left, bounds.height - 1, bounds.width - 1});
    return fl_instance_replace_mask(objects, object, left, err);
}

/* Drawing a mask takes far more memory than the result has, so that is done in `scratch`. */
static fl_status paste(const copy_paste_opts *o, fl_draw *d, fl_arena *scratch, fl_layer *layer,
                       fl_error *err)
{
    fl_objects *objects = d->plan->objects;
    fl_run_mask pasted;
    if ((int64_t)objects->size.height * objects->size.width > MAX_PASTED_PIXELS)
        return fl_fail(err, FL_ERR_VALUE, "the image is %s, over the limit of %d pixels",
                       fl_size_describe(objects->size).text, MAX_PASTED_PIXELS);
    FL_TRY(choose(d, scratch, &pasted, err));
    if (pasted.count == 0)
        return FL_OK;
    FL_TRY(fl_run_mask_dilate(&pasted, o->margin, objects->size, objects->arena, err));
    for (int i = 0; i < objects->count; i++)
        FL_TRY(cover(objects, &objects->at[i], pasted, scratch, err));
    fl_objects_remove_empty(objects);
    layer->area = fl_run_mask_bounds(pasted);
    return fl_run_mask_to_pixels(pasted, objects->arena, &layer->mask, err);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    /* It covers nothing, unless there is something to paste. */
    fl_layer layer = {.weight = FL_OPAQUE};
    FL_TRY(fit_partner(d, err));
    fl_arena scratch = {0};
    fl_status status = d->plan->objects ? paste(opts, d, &scratch, &layer, err) : FL_OK;
    fl_arena_free(&scratch);
    FL_TRY(status);
    return fl_draw_layers(d, &layer, 1, err);
}

const fl_stage_def fl_stage_copy_paste = {
    .name = "copy_paste",
    .help = "Paste some objects from another sample onto the image, using their masks. The other "
            "sample also goes through the earlier stages. The image's own masks and boxes shrink "
            "to the parts that stay visible.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(copy_paste_opts),
    .partners = 1,
    .check_annotations = check_annotations,
    .draw = draw,
};
