#include "recipes.h"

#include <stdio.h>

void write_data(void)
{
    for (int i = 0; i < DATA_SAMPLES; i++) {
        fl_rng rng = fl_rng_at((fl_draw_key){.position = i}, 0);
        int height = (int)fl_rng_int(&rng, 1, 70), width = (int)fl_rng_int(&rng, 1, 70);
        char path[64], ppm[3 * 70 * 70 + 64] = {0};
        int header = snprintf(ppm, sizeof ppm, "P6 %d %d 255\n", width, height);
        for (int at = 0; i != DATA_BAD_SAMPLE && at < 3 * height * width; at++)
            ppm[header + at] = (char)fl_rng_int(&rng, 1, 255);
        snprintf(path, sizeof path, "data/%c/%02d.ppm", 'a' + i / 10, i);
        write_file(path, ppm);
    }
}

fl_status load_recipe(const char *yaml, const char *override, fl_recipe **recipe, fl_error *err)
{
    write_file("r.yaml", yaml);
    return fl_recipe_load(&(fl_recipe_spec){"r.yaml", NULL, {override != NULL, &override}}, recipe,
                          err);
}

fl_pipeline *open_pipeline(const char *yaml, const fl_engine_config *config)
{
    fl_recipe *recipe;
    fl_pipeline *pipeline;
    fl_error err;
    assert_ok(load_recipe(yaml, "source.path=data", &recipe, &err));
    assert_ok(fl_pipeline_open(&recipe, config, &(fl_log){0}, &pipeline, &err));
    return pipeline;
}
