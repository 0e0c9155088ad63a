#include "pipeline/support/streams.h"

#include <assert.h>

#include "kernels/base/status.h"

fl_stream_place fl_streams_place(fl_streams streams, int64_t position)
{
    int64_t run = position / streams.group;
    return (fl_stream_place){run % streams.count,
                             run / streams.count * streams.group + position % streams.group};
}

int64_t fl_streams_position(fl_streams streams, fl_stream_place place)
{
    int64_t run = place.offset / streams.group * streams.count + place.stream;
    return run * streams.group + place.offset % streams.group;
}

int64_t fl_streams_before(fl_streams streams, int64_t length, int64_t stream)
{
    assert(stream >= 0 && stream <= streams.count);
    int64_t round = streams.count * streams.group, of_a_round = stream * streams.group;
    return length / round * of_a_round + FL_MIN(length % round, of_a_round);
}

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

int64_t fl_streams_read(fl_streams streams, fl_step_share share)
{
    assert(share.rows > 0 && share.first >= 0 && share.first + share.rows <= share.step);
    /* Within a round, the share begins at `first` plus every multiple of this, sooner or later. */
    int64_t period = greatest_common_divisor(share.step, streams.count * streams.group), read = 0;
    for (int64_t stream = 0; stream < streams.count; stream++) {
        int64_t last_of_run = (stream + 1) * streams.group - 1;
        int64_t since_share_began = (last_of_run + period - share.first % period) % period;
        read += since_share_began < share.rows + streams.group - 1;
    }
    return read;
}

double fl_streams_overlap(fl_streams streams, fl_step_share share)
{
    double due = (double)streams.count * (double)share.rows / (double)share.step;
    return (double)fl_streams_read(streams, share) / due;
}

bool fl_streams_fit(fl_streams *streams, fl_step_share share)
{
    int64_t whole = greatest_common_divisor(share.step, share.rows), group = streams->group;
    while (whole % group != 0)
        group--;
    int64_t runs = share.step / group, count = FL_MAX(streams->count / runs, 1) * runs;
    if (count > FL_MAX_STREAMS)
        return false;
    *streams = (fl_streams){count, group};
    return true;
}
