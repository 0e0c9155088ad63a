/* A loader decides which batches this rank wants and in what order, and its fetcher gets them.
 *
 *     loader.c    opening, the handshake, the rank, epochs and checkpoints
 *     pass.c      one epoch: a cursor that moves step by step, and prefetching
 *     queries.c   a batch by its address, paths, labels, statistics and a preview
 *     gpu.c       the GPU that finishes batches, and what it has done
 *
 * One thread at a time uses a loader and its passes. A pass moves only when the caller gets or
 * skips a batch, so a checkpoint never counts a prefetched batch and a failed call can be repeated.
 * Every wait goes through fl_loader_wait, which applies the timeout and the poll interval. A forked
 * child keeps the loader's state, and starts a fetcher of its own. */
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

    fl_wait handshake_wait, query_wait;
    bool has_handshake;
    fl_recipe_info recipe_info;
    feedline_loader_info info;
    fl_last_batch last_batch;
    fl_rank suggested_rank; /* by the framework */
    fl_rank rank;           /* fixed at first use; its world size is 0 until then */
    char rank_notice[256], shuffle_notice[512];

    fl_state state;       /* what a checkpoint would hold */
    fl_cursor upcoming;   /* where the next pass begins */
    bool restored;        /* a state was loaded, and its epoch has neither ended nor been left */
    fl_cursor resumed_at; /* the cursor of that state */
    int gpu;              /* see feedline_loader_use_gpu */
    size_t largest_batch; /* in bytes, of those that passes have had; 0 before the first */

    /* What was last given to the caller. */
    char *saved_state;
    fl_message answer;
    fl_arena answer_arena;
    char next_address[FL_ADDRESS_SIZE];
    char *stats;
    feedline_error gpu_notice;

    fl_buffer labels; /* of the first samples, as far as they have been fetched */
    int64_t label_shape[2];
};

/* One try at something that takes time. It sets `done`, or gives up at the deadline. */
typedef fl_status fl_attempt_fn(feedline_loader *loader, void *context, int64_t deadline,
                                bool *done, fl_error *err);

/* Repeats the attempt until it is done. Returns FEEDLINE_AGAIN after the poll interval, and fails
 * after the timeout with the message "no WHAT within N s". */
feedline_status fl_loader_wait(feedline_loader *loader, fl_wait *wait, const char *what,
                               fl_attempt_fn *attempt, void *context, feedline_error *error);

/* Waits for the first handshake. */
feedline_status fl_loader_handshake(feedline_loader *loader, feedline_error *error);

/* One that was inherited through a fork does not count. */
bool fl_loader_has_fetcher(const feedline_loader *loader);

/* Starts a fetcher unless this process has one. */
fl_status fl_loader_ensure_fetcher(feedline_loader *loader, fl_error *err);

/* Fixes the rank at the first call, and later checks that it has not changed. The handshake must
 * be done. */
fl_status fl_loader_step_layout(feedline_loader *loader, fl_step_layout *layout, fl_error *err);

/* The layout that fl_loader_step_layout would give now, without fixing the rank. */
fl_status fl_loader_likely_layout(const feedline_loader *loader, fl_step_layout *layout,
                                  fl_error *err);

void fl_loader_set_state(feedline_loader *loader, fl_state state);

/* The daemon's statistics with the work of the loader's GPU added, or NULL if it has been given
 * none. The caller frees the text. */
char *fl_loader_add_gpu_stats(feedline_loader *loader, const char *stats);

/* Returns from a public function unless `call` gives FEEDLINE_OK. */
#define FL_API_TRY(call)              \
    do {                              \
        feedline_status got = (call); \
        if (got != FEEDLINE_OK)       \
            return got;               \
    } while (0)
