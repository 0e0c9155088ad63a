/* Which loaders share a private daemon: those of one job on one host that would start the same. */
#pragma once

#include "clients/c/ranks.h"
#include "clients/c/settings.h"

/* Equal for the ranks' corresponding loaders. Call it once for each loader: it counts them, so that
 * a rank which opens a recipe again gets the dataset as it is by then, not an earlier listing. */
uint64_t fl_sharing_kinship(const fl_settings *settings);

/* The key of the daemon to share, by the environment as it is now; 0 outside a launcher's job. */
uint64_t fl_sharing_key(uint64_t kinship, const fl_rank *suggested);
