/* Which rank this process is, of how many. */
#pragma once

#include <stdint.h>

#include "kernels/status.h"

typedef struct {
    int64_t rank, world_size; /* the world size is 0 if unknown */
    const char *source;       /* who says so, for messages */
} fl_rank;

/* From torchrun's variables, PaddlePaddle's, or those of an srun step; else rank 0 of 1. */
fl_status fl_rank_from_environment(fl_rank *rank, fl_error *err);

fl_status fl_rank_check(const fl_rank *rank, fl_error *err);
