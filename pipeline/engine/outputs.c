/* The tensors that a feed's batches have, and their shapes. */
#include <stdio.h>

#include "pipeline/engine/pipeline.h"
#include "pipeline/recipe/draw.h"
#include "stages/batch/mix.h"

static fl_status settle_soft_labels(fl_feed *feed, fl_error *err)
{
    int wanted = feed->recipe->format.mix->classes;
    int64_t classes = feed->labels.columns;
    if (feed->outputs > feed->views)
        return fl_fail(err, FL_ERR_VALUE, "a recipe with masks cannot mix");
    if (classes == 0)
        FL_TRY(fl_dataset_class_count(feed->dataset, &classes, err));
    if (wanted > 0 && (feed->labels.columns > 0 ? wanted != classes : wanted < classes))
        return fl_fail(err, FL_ERR_VALUE, "mix.classes is %d, but the dataset has %d", wanted,
                       (int)classes);
    feed->labels = (fl_label_format){FL_FLOAT32, FL_MAX(wanted, (int)classes)};
    if (feed->labels.columns == 0)
        return fl_fail(err, FL_ERR_VALUE, "mix needs labels, and the dataset has none");
    return FL_OK;
}

fl_status fl_feed_settle_outputs(fl_feed *feed, fl_error *err)
{
    feed->views = FL_MAX(feed->recipe->format.views, 1);
    feed->outputs = fl_dataset_has_masks(feed->dataset) ? 2 * feed->views : feed->views;
    feed->labels = fl_dataset_label_format(feed->dataset);
    return feed->recipe->format.mix ? settle_soft_labels(feed, err) : FL_OK;
}

void fl_feed_plan_masks(const fl_feed *feed, fl_plan *plans)
{
    for (int output = feed->views; output < feed->outputs; output++) {
        const fl_plan *picture = &plans[output - feed->views];
        if (feed->recipe->keep_mask_size)
            fl_plan_start(&plans[output], picture->source, 1);
        else
            fl_plan_follow(&plans[output], picture, (uint8_t)feed->recipe->mask_fill);
    }
}

bool fl_feed_shared_sizes(const fl_feed *feed, fl_slice slice, fl_size *sizes)
{
    const fl_recipe *recipe = feed->recipe;
    bool known = !recipe->keep_mask_size || feed->outputs == feed->views;
    for (int output = 0; output < feed->outputs; output++) {
        sizes[output] =
            fl_recipe_shared_size(recipe, slice, output % feed->views, recipe->stage_count);
        known &= sizes[output].width > 0;
    }
    return known;
}

static fl_status append_output(const fl_feed *feed, int output, int64_t count, fl_size size,
                               fl_manifest *manifest, fl_error *err)
{
    const fl_format *format = &feed->recipe->format;
    bool is_mask = output >= feed->views;
    char name[FL_MAX_FIELD_NAME];
    int length = snprintf(name, sizeof name, "%s", is_mask ? "masks" : "images");
    if (format->views > 0)
        snprintf(name + length, sizeof name - length, ".%d", output % feed->views);
    fl_shape shape = {3, {count, size.height, size.width}};
    if (!is_mask)
        FL_TRY(fl_format_image_shape(format, count, size, &shape, err));
    return fl_manifest_append(manifest, name, is_mask ? FL_INT64 : format->pack.dtype, &shape, err);
}

fl_status fl_feed_manifest(const fl_feed *feed, int64_t count, const fl_size *sizes,
                           fl_manifest *manifest, fl_error *err)
{
    fl_shape labels = {feed->labels.columns > 0 ? 2 : 1, {count, feed->labels.columns}};
    fl_shape column = {1, {count}};
    manifest->count = 0;
    manifest->bytes = 0;
    FL_TRY(fl_manifest_append(manifest, "labels", feed->labels.dtype, &labels, err));
    FL_TRY(fl_manifest_append(manifest, "indices", FL_INT64, &column, err));
    FL_TRY(fl_manifest_append(manifest, "valid", FL_BOOL, &column, err));
    for (int output = 0; output < feed->outputs; output++)
        FL_TRY(append_output(feed, output, count, sizes[output], manifest, err));
    return FL_OK;
}
