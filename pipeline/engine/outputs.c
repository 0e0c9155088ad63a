/* The tensors that a pipeline's batches have, and their shapes. */
#include <stdio.h>

#include "pipeline/engine/pipeline.h"
#include "pipeline/recipe/draw.h"
#include "stages/batch/mix.h"

static fl_status find_soft_label_format(fl_pipeline *pipeline, fl_error *err)
{
    int wanted = pipeline->recipe->format.mix->classes;
    int64_t classes = pipeline->labels.columns;
    if (pipeline->outputs > pipeline->views)
        return fl_fail(err, FL_ERR_VALUE, "a recipe with masks cannot mix");
    if (classes == 0)
        FL_TRY(fl_dataset_class_count(pipeline->dataset, &classes, err));
    if (wanted > 0 && (pipeline->labels.columns > 0 ? wanted != classes : wanted < classes))
        return fl_fail(err, FL_ERR_VALUE, "mix.classes is %d, but the dataset has %d", wanted,
                       (int)classes);
    pipeline->labels = (fl_label_format){FL_FLOAT32, FL_MAX(wanted, (int)classes)};
    if (pipeline->labels.columns == 0)
        return fl_fail(err, FL_ERR_VALUE, "mix needs labels, and the dataset has none");
    return FL_OK;
}

fl_status fl_pipeline_find_outputs(fl_pipeline *pipeline, fl_error *err)
{
    pipeline->views = FL_MAX(pipeline->recipe->format.views, 1);
    pipeline->outputs =
        fl_dataset_has_masks(pipeline->dataset) ? 2 * pipeline->views : pipeline->views;
    pipeline->labels = fl_dataset_label_format(pipeline->dataset);
    return pipeline->recipe->format.mix ? find_soft_label_format(pipeline, err) : FL_OK;
}

void fl_pipeline_plan_masks(const fl_pipeline *pipeline, fl_plan *plans)
{
    for (int output = pipeline->views; output < pipeline->outputs; output++) {
        const fl_plan *image = &plans[output - pipeline->views];
        if (pipeline->recipe->keep_mask_size)
            fl_plan_start(&plans[output], image->source, 1);
        else
            fl_plan_follow(&plans[output], image, (uint8_t)pipeline->recipe->mask_fill);
    }
}

bool fl_pipeline_shared_sizes(const fl_pipeline *pipeline, fl_slice slice, fl_size *sizes)
{
    const fl_recipe *recipe = pipeline->recipe;
    bool known = !recipe->keep_mask_size || pipeline->outputs == pipeline->views;
    for (int output = 0; output < pipeline->outputs; output++) {
        sizes[output] =
            fl_recipe_shared_size(recipe, slice, output % pipeline->views, recipe->stage_count);
        known &= sizes[output].width > 0;
    }
    return known;
}

static fl_status append_output(const fl_pipeline *pipeline, int output, int64_t count, fl_size size,
                               fl_manifest *manifest, fl_error *err)
{
    const fl_format *format = &pipeline->recipe->format;
    bool is_mask = output >= pipeline->views;
    char name[FL_MAX_FIELD_NAME];
    int length = snprintf(name, sizeof name, "%s", is_mask ? "masks" : "images");
    if (format->views > 0)
        snprintf(name + length, sizeof name - length, ".%d", output % pipeline->views);
    fl_shape shape = {3, {count, size.height, size.width}};
    if (!is_mask)
        FL_TRY(fl_format_image_shape(format, count, size, &shape, err));
    return fl_manifest_append(manifest, name, is_mask ? FL_INT64 : format->pack.dtype, &shape, err);
}

fl_status fl_pipeline_manifest(const fl_pipeline *pipeline, int64_t count, const fl_size *sizes,
                               fl_manifest *manifest, fl_error *err)
{
    fl_shape labels = {pipeline->labels.columns > 0 ? 2 : 1, {count, pipeline->labels.columns}};
    fl_shape column = {1, {count}};
    manifest->count = 0;
    manifest->bytes = 0;
    FL_TRY(fl_manifest_append(manifest, "labels", pipeline->labels.dtype, &labels, err));
    FL_TRY(fl_manifest_append(manifest, "indices", FL_INT64, &column, err));
    FL_TRY(fl_manifest_append(manifest, "valid", FL_BOOL, &column, err));
    for (int output = 0; output < pipeline->outputs; output++)
        FL_TRY(append_output(pipeline, output, count, sizes[output], manifest, err));
    return FL_OK;
}
