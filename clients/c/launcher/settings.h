/* A loader's or a supervisor's options, checked and copied. */
#pragma once

#include "clients/c/include/feedline.h"
#include "kernels/base/arena.h"
#include "kernels/base/buffer.h"
#include "pipeline/protocol/endpoint.h"
#include "pipeline/support/gpu_limits.h"
#include "stages/option.h"

enum { FL_MAX_ENDPOINTS = 256, FL_MAX_WORLD_SIZE = 1 << 24 };

typedef struct {
    feedline_loader_options options; /* its text lives in the arena */
    int last_batch;                  /* a fl_last_batch, or -1 for the recipe's */
    int endpoint_count;              /* 0 for a private daemon */
    fl_endpoint *endpoints;
    fl_texts fields;           /* to ask for; none asks for the default ones */
    fl_texts annotated_fields; /* in their place if the dataset has annotations, or none */
    fl_texts optional_fields;  /* beside either, as far as the recipe offers them */
    fl_gpu_limits gpu_limits;  /* for running packets */

    /* What a private daemon starts with, every time: all as it was when the loader opened. */
    const char *folder;
    const char *const *environment;
    const char *const *arguments; /* of `feedline serve`, but for those that tie it to the loader */
    const char *const *recipe_arguments; /* the end of those, which any command takes */
    fl_bytes recipe_bytes;               /* the text, or the file's; empty for a preset */
    uint64_t table_hash; /* of the file that options.table_descriptor is now our copy of */
    fl_endpoint bind;    /* a supervisor's; a loader leaves it empty */

    fl_arena arena;
} fl_settings;

/* `settings` starts zeroed; the caller frees it, also after a failure. */
fl_status fl_settings_read(const feedline_loader_options *given, fl_settings *settings,
                           fl_error *err);
fl_status fl_settings_read_supervisor(const feedline_supervisor_options *given,
                                      fl_settings *settings, fl_error *err);
void fl_settings_free(fl_settings *settings);
