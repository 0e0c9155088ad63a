/* Opening a recipe and its dataset in the command's own process. */
#pragma once

#include "pipeline/engine/pipeline.h"

/* The fastest config for that many workers (0 for every core), without the optimizations that
 * FEEDLINE_DISABLE lists: see docs/reference/commands.md. */
fl_status fl_engine_config_from_environment(int workers, fl_engine_config *config, fl_error *err);

/* Logs to the terminal. */
fl_status fl_pipeline_load(const fl_recipe_spec *spec, int workers, fl_pipeline **pipeline,
                           fl_error *err);

/* For a command that a loader in the process `parent` has started, as launch.h describes: opens the
 * loader's own recipe and listing, and ends the process when the loader goes. Opening logs nothing,
 * since the loader has said it all. */
fl_status fl_pipeline_load_for_loader(const fl_recipe_spec *spec, pid_t parent,
                                      fl_pipeline **pipeline, fl_error *err);
