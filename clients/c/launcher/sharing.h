/* Which loaders share a private daemon: those of one job on one host that would start the same one.
 * Those that differ only in their cores, threads or memory, or that opt out, still share a listing.
 */
#pragma once

#include "clients/c/launcher/ranks.h"
#include "clients/c/launcher/settings.h"

/* Each is equal for the ranks' corresponding loaders. */
typedef struct {
    uint64_t daemon; /* 0 for a loader that is not to share one */
    uint64_t listing;
} fl_config_hash;

/* Call it once for each loader. It counts them, so that a rank which opens a recipe again gets the
 * dataset as it is by then, not an earlier listing. */
fl_config_hash fl_sharing_config_hash(const fl_settings *settings);

typedef struct {
    uint64_t key;            /* of the daemon to share, as for fl_endpoint_private; 0 for none */
    uint64_t listing_key;    /* as for fl_run_listing_join */
    int64_t daemons_on_host; /* that the job's ranks may start in place of one */
} fl_sharing;

/* By the environment as it is now. */
fl_sharing fl_sharing_find(fl_config_hash config_hash, const fl_rank *suggested);
