/* Recipes and a small dataset, in the scratch folder of a source_test. */
#pragma once

#include "pipeline/dataset/sources.h"

#include "pipeline/engine/pipeline.h"

enum { DATA_SAMPLES = 30, DATA_BAD_SAMPLE = 7 };

/* Writes data/: images of noise in differing sizes, one of them damaged. */
void write_data(void);

/* Saves the text as r.yaml and loads it. `override` is one KEY=VALUE, or NULL. */
fl_status load_recipe(const char *yaml, const char *override, fl_recipe **recipe, fl_error *err);

/* The recipe on data/. */
fl_pipeline *open_pipeline(const char *yaml, const fl_engine_config *config);
