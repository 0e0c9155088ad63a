/* Which loaders share a private daemon: those of one job on one host that would start the same. */
#pragma once

#include "clients/c/launcher/ranks.h"
#include "clients/c/launcher/settings.h"

/* Equal for the ranks' corresponding loaders. Call it once for each loader: it counts them, so that
 * a rank which opens a recipe again gets the dataset as it is by then, not an earlier listing. */
uint64_t fl_sharing_config_hash(const fl_settings *settings);

typedef struct {
    uint64_t key;            /* of the daemon to share, as for fl_endpoint_private; 0 for none */
    int64_t daemons_on_host; /* that the job's ranks may start in place of one */
} fl_sharing;

/* By the environment as it is now. `config_hash` is 0 for a loader that is not to share. */
fl_sharing fl_sharing_find(uint64_t config_hash, const fl_rank *suggested);
