/* The GPU on which a loader finishes batches, and its part of the statistics. */
#include <jansson.h>
#include <string.h>

#include "clients/c/loader/loader.h"

void feedline_loader_use_gpu(feedline_loader *loader, int device)
{
    loader->gpu = FL_MAX(device, -1);
    if (fl_loader_has_fetcher(loader))
        fl_fetcher_use_gpu(loader->fetcher, loader->gpu);
}

const char *feedline_loader_gpu_notice(feedline_loader *loader)
{
    fl_error notice;
    if (!fl_loader_has_fetcher(loader) || !fl_fetcher_take_gpu_notice(loader->fetcher, &notice))
        return NULL;
    fl_api_result(notice.status, &notice, &loader->gpu_notice);
    return loader->gpu_notice.message;
}

/* A loader that names no recipe has the daemon's only one. */
static json_t *find_recipe(const feedline_loader *loader, const json_t *stats)
{
    const json_t *recipes = json_object_get(stats, "recipes");
    const char *wanted = loader->settings.options.recipe;
    for (size_t i = 0; wanted && i < json_array_size(recipes); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(recipes, i), "name"));
        if (name && strcmp(name, wanted) == 0)
            return json_array_get(recipes, i);
    }
    return json_array_get(recipes, 0);
}

/* Only the daemon knows the stages' names. */
static json_t *describe_gpu(const fl_gpu_totals *totals, const json_t *recipe)
{
    const json_t *named = json_object_get(recipe, "stages");
    json_t *stages = json_array();
    int64_t time = 0;
    for (size_t i = 0; i < FL_MIN(json_array_size(named), FL_GPU_TIMED_STAGES); i++) {
        json_t *name = json_object_get(json_array_get(named, i), "name");
        json_array_append_new(stages, json_pack("{s:O, s:f}", "name", name, "seconds",
                                                fl_seconds(totals->work.stage_times[i])));
        time += totals->work.stage_times[i];
    }
    return json_pack(
        "{s:i, s:I, s:I, s:I, s:f, s:o}", "device", totals->device, "batches",
        (json_int_t)totals->batches, "ordinary_batches", (json_int_t)totals->ordinary_batches,
        "images", (json_int_t)totals->work.images, "seconds", fl_seconds(time), "stages", stages);
}

char *fl_loader_add_gpu_stats(feedline_loader *loader, const char *stats)
{
    fl_gpu_totals totals = fl_fetcher_gpu_totals(loader->fetcher);
    if (totals.device < 0 || (totals.batches == 0 && !loader->recipe_info.runs_in_trainer))
        return NULL;
    json_t *object = json_loads(stats, 0, NULL);
    double share = (double)totals.work.decoded / (double)FL_MAX(totals.work.images, 1);
    json_object_set_new(object, "gpu_decoded_share", json_real(share));
    json_object_set_new(object, "trainer_gpu", describe_gpu(&totals, find_recipe(loader, object)));
    char *text = json_dumps(object, JSON_COMPACT | JSON_REAL_PRECISION(12));
    json_decref(object);
    return text;
}
