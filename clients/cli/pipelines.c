#include "clients/cli/pipelines.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clients/cli/lifetime.h"
#include "clients/cli/terminal/terminal.h"
#include "pipeline/support/file.h"
#include "pipeline/support/gpu_limits.h"
#include "pipeline/support/text.h"

static fl_status read_gpu_config(fl_engine_config *config, fl_error *err)
{
    fl_gpu_limits limits = {config->gpu_memory, config->gpu_patience};
    FL_TRY(fl_gpu_limits_from_environment(&limits, err));
    config->gpu_memory = limits.memory;
    config->gpu_patience = limits.patience;
    return FL_OK;
}

static fl_status read_index_cache_size(int64_t *size, fl_error *err)
{
    const char *text = getenv("FEEDLINE_INDEX_CACHE_SIZE");
    if (!text || !*text ||
        (fl_text_to_bytes(text, size) && *size <= FL_MAX_RECORD_FILE &&
         (*size == 0 || *size >= FL_MIN_CACHE_SIZE)))
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "FEEDLINE_INDEX_CACHE_SIZE is '%s'; it must be 0, or a size from 1M to 1T",
                   text);
}

fl_status fl_engine_config_from_environment(int workers, fl_engine_config *config, fl_error *err)
{
    enum { SIMD, AVX512, AVX2, NEON, NARROW, FUSE, INDEX, INDEX_MEMORY, GPU_DECODE };
    static const char *const names[] = {"simd", "avx512", "avx2",         "neon",       "narrow",
                                        "fuse", "index",  "index_memory", "gpu_decode", NULL};
    static const unsigned instruction_sets[] = {
        [SIMD] = ~0u, [AVX512] = FL_CPU_AVX512, [AVX2] = FL_CPU_AVX2, [NEON] = FL_CPU_NEON};
    unsigned features = fl_cpu_features();
    const char *disabled = getenv("FEEDLINE_DISABLE");
    char words[256];
    snprintf(words, sizeof words, "%s", disabled ? disabled : "");
    *config = fl_engine_config_default(workers);
    for (char *rest = words, *word; (word = strtok_r(rest, ", ", &rest));) {
        int which = fl_text_find(word, names);
        if (which < 0) {
            fl_fail(err, FL_ERR_VALUE, "FEEDLINE_DISABLE cannot hold '%s'", word);
            return fl_text_suggest(err, word, names);
        }
        if (which < (int)FL_COUNT(instruction_sets))
            features &= ~instruction_sets[which];
        config->narrow &= which != NARROW;
        config->fuse &= which != FUSE;
        config->index &= which != INDEX;
        config->index_memory &= which != INDEX_MEMORY;
        config->gpu_decode &= which != GPU_DECODE;
    }
    config->kernels = fl_kernels_for(features);
    FL_TRY(read_index_cache_size(&config->index_cache_size, err));
    return read_gpu_config(config, err);
}

fl_status fl_pipeline_load(const fl_recipe_spec *spec, int workers, fl_pipeline **pipeline,
                           fl_error *err)
{
    fl_engine_config config;
    fl_recipe *recipe;
    FL_TRY(fl_engine_config_from_environment(workers, &config, err));
    FL_TRY(fl_recipe_load(spec, &recipe, err));
    return fl_pipeline_open(&recipe, &config, &fl_terminal, pipeline, err);
}

fl_status fl_pipeline_load_for_loader(const fl_recipe_spec *spec, pid_t parent,
                                      fl_pipeline **pipeline, fl_error *err)
{
    static const fl_log silence = {0};
    fl_engine_config config;
    FL_TRY(fl_lifetime_begin(parent, err));
    FL_TRY(fl_engine_config_from_environment(0, &config, err));
    fl_buffer text = {0};
    fl_recipe *recipe = NULL;
    fl_status status = fl_file_read("/dev/stdin", FL_MAX_RECIPE_BYTES, &text, err);
    fl_recipe_spec own = *spec;
    own.text = fl_buffer_bytes(&text);
    if (status == FL_OK)
        status = fl_recipe_load(&own, &recipe, err);
    fl_buffer_free(&text);
    FL_TRY(status);
    recipe->source.run_listing = fl_lifetime_run_listing();
    recipe->loader_timeout = fl_lifetime_loader_timeout();
    return fl_pipeline_open(&recipe, &config, &silence, pipeline, err);
}
