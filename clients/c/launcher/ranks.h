/* Which rank this process is, of how many, by the variables that launchers set. */
#pragma once

#include <stdint.h>

#include "kernels/base/status.h"

typedef struct {
    int64_t rank, world_size; /* the world size is 0 if unknown */
    const char *source;       /* who says so, for messages */
} fl_rank;

/* If no launcher names both a rank and a world size, gives rank 0 of 1 with this as its source. */
extern const char fl_rank_no_launcher[];
fl_status fl_rank_from_environment(fl_rank *rank, fl_error *err);

fl_status fl_rank_check(const fl_rank *rank, fl_error *err);

/* The name of a variable that shows a launcher, even one that gives no usable rank; or NULL. */
const char *fl_rank_launcher_variable(void);

/* How many ranks the launcher has started on this host, or 0 if it does not say. */
int64_t fl_ranks_on_host(void);
