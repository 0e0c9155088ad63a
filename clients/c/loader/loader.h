/* The loader's insides, which loader.c, pass.c and queries.c share. */
#pragma once

#include <sys/types.h>

#include "clients/c/api.h"
#include "clients/c/launcher/ranks.h"
#include "clients/c/loader/state.h"
#include "clients/c/transport/fetcher.h"

/* One wait, which a poll interval may break into several calls. Starts zeroed. */
typedef struct {
    double seconds; /* so far */
    int64_t paused_at;
} fl_wait;

struct feedline_loader {
    fl_settings settings;
    fl_fetcher *fetcher;
    pid_t process; /* that the fetcher belongs to */
    fl_config_hash config_hash;
    uint64_t shared_key; /* see sharing.h; 0 for a loader that does not share */

    fl_wait handshake_wait, asking;
    bool has_handshake;
    fl_recipe_info recipe_info;
    feedline_loader_info info;
    fl_last_batch last_batch;
    fl_rank suggested, settled;
    char rank_notice[256];

    fl_state state;     /* what a checkpoint would hold */
    fl_cursor upcoming; /* where the next pass begins */
    bool restored;      /* and that epoch is neither over nor left for another */
    fl_cursor resumed_at;

    /* What was last given to the caller. */
    char *saved;
    fl_message answer;
    fl_arena answer_arena;
};

/* One try at something that takes time. It sets `done`, or gives up at the deadline. */
typedef fl_status fl_attempt_fn(feedline_loader *loader, void *context, int64_t deadline,
                                bool *done, fl_error *err);

/* Repeats the attempt until the timeout or the poll interval. `what` is missing if it times out. */
feedline_status fl_loader_wait(feedline_loader *loader, fl_wait *wait, const char *what,
                               fl_attempt_fn *attempt, void *context, feedline_error *error);

/* Waits for the first handshake. */
feedline_status fl_loader_handshake(feedline_loader *loader, feedline_error *error);

/* Gives a forked child a fetcher of its own. */
fl_status fl_loader_own_fetcher(feedline_loader *loader, fl_error *err);

/* Settles the rank, or checks that it has not changed. After the handshake. */
fl_status fl_loader_step_layout(feedline_loader *loader, fl_step_layout *layout, fl_error *err);

void fl_loader_set_state(feedline_loader *loader, fl_state state);

/* Returns from a public function unless `call` gives FEEDLINE_OK. */
#define FL_API_TRY(call)              \
    do {                              \
        feedline_status got = (call); \
        if (got != FEEDLINE_OK)       \
            return got;               \
    } while (0)
