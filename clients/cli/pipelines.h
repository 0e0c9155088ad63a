/* Opening a recipe and its dataset in the command's own process. */
#pragma once

#include "pipeline/engine/pipeline.h"

/* The fastest config for that many workers (0 for every core), without the optimizations that
 * FEEDLINE_DISABLE lists: any of simd, narrow, fuse and index, separated by commas. */
fl_status fl_engine_config_from_environment(int workers, fl_engine_config *config, fl_error *err);

/* Logs to the terminal. */
fl_status fl_pipeline_load(const fl_recipe_spec *spec, int workers, fl_pipeline **pipeline,
                           fl_error *err);
