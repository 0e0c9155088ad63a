#include "clients/c/loader/overlap.h"

#include <inttypes.h>
#include <stdio.h>

#include "pipeline/support/streams.h"

#define TOLERATED_OVERLAP 1.25

/* A host's ranks share a cache. Launchers number them consecutively, as a rule. */
static fl_step_share share_of_host(int64_t batch_size, fl_rank rank)
{
    int64_t ranks = FL_MAX(fl_ranks_on_host(), 1), first = rank.rank - rank.rank % ranks;
    return (fl_step_share){.step = batch_size * rank.world_size,
                           .first = batch_size * first,
                           .rows = batch_size * FL_MIN(ranks, rank.world_size - first)};
}

bool fl_overlap_describe(const fl_recipe_info *recipe, int64_t batch_size, fl_rank rank, char *text,
                         size_t text_size)
{
    /* The numbers come from the wire, so they may be anything. */
    if (recipe->streams < 1 || recipe->streams > FL_MAX_STREAMS || recipe->group < 1 ||
        recipe->group > FL_MAX_GROUP || batch_size < 1 || batch_size > INT32_MAX)
        return false;
    fl_streams streams = {(int64_t)recipe->streams, (int64_t)recipe->group}, better = streams;
    fl_step_share share = share_of_host(batch_size, rank);
    double overlap = fl_streams_overlap(streams, share);
    if (overlap <= TOLERATED_OVERLAP)
        return false;
    char advice[128] = "choose another batch size";
    if (fl_streams_fit(&better, share))
        snprintf(advice, sizeof advice,
                 "start the run with sampler.streams: %" PRId64 " and sampler.group: %" PRId64,
                 better.count, better.group);
    snprintf(text, text_size,
             "with %" PRId64 " ranks, %" PRId64 " of them on this host, and batches of %" PRId64
             ", this host reads %" PRId64 " of the window shuffle's %" PRId64
             " streams, so it fetches and caches %.1f times its share of the dataset; to avoid "
             "that, %s",
             rank.world_size, share.rows / batch_size, batch_size, fl_streams_read(streams, share),
             streams.count, overlap, advice);
    return true;
}
