/* The flags that tell `explain` and `preview` which positions to show: an address, or its parts. */
#pragma once

#include "clients/c/loader/steps.h"
#include "clients/cli/command.h"

/* It must be the first member of a command's flags, since FL_ADDRESS_FLAGS has its offsets. */
typedef struct {
    const char *at;
    int64_t epoch, start, seed; /* -1 until given or resolved */
    int64_t count;              /* 0 leaves it to the command */
    int64_t batch_size;         /* set by fl_address_flags_resolve */
} fl_address_flags;

#define FL_ADDRESS_DEFAULTS {.epoch = -1, .start = -1, .seed = -1}

#define FL_ADDRESS_FLAGS                                                                         \
    FL_FLAG(fl_address_flags, at, TEXT, .value = "ADDRESS",                                      \
            .help = "the batch with this loader.address; replaces --epoch, --start and --seed"), \
        FL_FLAG(fl_address_flags, epoch, COUNT, .value = "E", .max = FL_MAX_EPOCH,               \
                .help = "0 by default"),                                                         \
        FL_FLAG(fl_address_flags, start, COUNT, .value = "P", .max = FL_MAX_EPOCH,               \
                .help = "the first position; 0 by default"),                                     \
        FL_FLAG(fl_address_flags, seed, COUNT, .value = "S", .max = INT64_MAX,                   \
                .help = "the loader's seed, if it was not the recipe's")

/* Fills in what was not given, from the address or else from the recipe. */
fl_status fl_address_flags_resolve(fl_address_flags *address, const fl_pipeline *pipeline,
                                   fl_error *err);
