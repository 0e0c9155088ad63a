/* The daemons of one loader: which agree on the data, and what happens when one is lost.
 * The fetcher's lock guards all of it but the links. */
#pragma once

#include "clients/c/launcher/settings.h"
#include "clients/c/transport/link.h"
#include "clients/c/transport/requests.h"

struct fl_peer {
    fl_link link;
    bool ready; /* it has been welcomed */
    int owed;   /* answers */
    int64_t last_answer;
    double batch_time; /* a running mean, in nanoseconds */
    int64_t distrusted_until;
    int times_late; /* since its last batch */
    int64_t reopen_at;
    int silences; /* connections in a row that ended for lack of an answer */
    bool refused;
    fl_error trouble;      /* why its last connection ended */
    fl_error lookup_error; /* why its name has no address */
};

typedef struct {
    const fl_settings *settings;
    fl_peer *at;
    int count;
    fl_batch_requests requests;
    uint64_t last_id;
    int64_t rank, world_size;

    /* Of the first daemon to answer, or inherited. Fixed once `settled`. */
    fl_recipe_info recipe_info;
    const fl_peer *first_peer;
    int64_t first_answer_at;
    bool settled;
    fl_arena arena;

    fl_error fatal; /* ends every wait */
} fl_peers;

/* Acts on what a link has brought, taking its batch. */
void fl_peers_handle_event(fl_peers *peers, fl_peer *peer, fl_link_event *event);

/* Opens the links that are due, cancels unwanted requests and hands out new ones. */
void fl_peers_dispatch(fl_peers *peers);

/* Fails if no daemon can be expected to serve. */
fl_status fl_peers_check(const fl_peers *peers, fl_error *err);

/* Ends a timeout's message with what is known of each daemon. */
void fl_peers_explain(const fl_peers *peers, fl_error *err);

/* Refuses a name that is not in the schema. */
fl_status fl_recipe_info_check_fields(const fl_recipe_info *info, fl_texts fields, fl_error *err);

/* Copies all its text into `arena`. */
fl_status fl_recipe_info_copy(const fl_recipe_info *recipe_info, fl_arena *arena,
                              fl_recipe_info *copy, fl_error *err);
