#include "pipeline/inspect/channel_stats.h"

#include <math.h>

#include "kernels/formulas/deep.h"

/* Chan's formula. A plain sum of squares would lose a small spread around a large mean. */
static void merge(fl_value_stats *stats, const fl_value_stats *more)
{
    stats->missing += more->missing;
    if (more->count == 0)
        return;
    stats->least = stats->count > 0 ? fmin(stats->least, more->least) : more->least;
    stats->most = stats->count > 0 ? fmax(stats->most, more->most) : more->most;
    double step = more->mean - stats->mean;
    double share = (double)more->count / (double)(stats->count + more->count);
    stats->squares += more->squares + step * step * share * (double)stats->count;
    stats->mean += step * share;
    stats->count += more->count;
}

/* Sums the distances from the first finite value, which are small for the same reason. */
static fl_value_stats stats_of_row(const fl_patch *pixels, int y, int channel)
{
    const void *row = fl_patch_at(pixels, y, pixels->rect.left);
    int count = 0;
    double first = 0, sum = 0, squares = 0;
    float least = INFINITY, most = -INFINITY;
    for (int64_t x = 0; x < pixels->rect.width; x++) {
        float value = fl_deep_load(row, pixels->dtype, x * pixels->channels + channel);
        if (!isfinite(value))
            continue;
        if (count++ == 0)
            first = value;
        least = FL_MIN(least, value);
        most = FL_MAX(most, value);
        sum += value - first;
        squares += (value - first) * (value - first);
    }
    double offset = sum / FL_MAX(count, 1);
    return (fl_value_stats){.count = count,
                            .missing = pixels->rect.width - count,
                            .least = least,
                            .most = most,
                            .mean = first + offset,
                            .squares = fmax(squares - offset * sum, 0)};
}

void fl_channel_stats_add_pixels(fl_channel_stats *stats, const fl_patch *pixels)
{
    for (int y = pixels->rect.top; y < pixels->rect.top + pixels->rect.height; y++) {
        for (int channel = 0; channel < pixels->channels; channel++) {
            fl_value_stats row = stats_of_row(pixels, y, channel);
            merge(&stats->channels[channel], &row);
        }
    }
}

void fl_channel_stats_add(fl_channel_stats *stats, const fl_channel_stats *more)
{
    for (int channel = 0; channel < FL_MAX_CHANNELS; channel++)
        merge(&stats->channels[channel], &more->channels[channel]);
}

double fl_value_stats_deviation(const fl_value_stats *stats)
{
    return stats->count > 0 ? sqrt(stats->squares / (double)stats->count) : 0;
}
