#include "clients/cli/reports/channel_report.h"

#include <stdio.h>

#include "clients/cli/terminal/terminal.h"

enum { NUMBER_TEXT = sizeof ", -1.23456e+308" };

static void print_channel(int number, const fl_value_stats *decoded, const fl_value_stats *stored)
{
    if (decoded->count == 0) {
        fl_print("  %7d has only missing values", number);
        return;
    }
    char range[3 * NUMBER_TEXT] = "", missing[2 * NUMBER_TEXT] = "";
    if (stored->count > 0)
        snprintf(range, sizeof range, "   stored as %g to %g", stored->least, stored->most);
    if (decoded->missing > 0)
        snprintf(missing, sizeof missing, "   %.3g%% missing",
                 100.0 * (double)decoded->missing / (double)(decoded->missing + decoded->count));
    fl_print("  %7d %11g %11g %11g %11g%s%s", number, decoded->least, decoded->most, decoded->mean,
             fl_value_stats_deviation(decoded), range, missing);
}

static void print_normalize(const fl_decode_opts *opts, const fl_channel_stats *stats)
{
    char means[FL_MAX_CHANNELS * NUMBER_TEXT], deviations[sizeof means];
    double scale = fl_full_scale(opts->dtype);
    /* Floats have any unit, so their mean may be far larger than their spread. */
    int digits = opts->dtype == FL_FLOAT32 ? 6 : 4;
    for (int i = 0, m = 0, d = 0; i < opts->channels; i++) {
        const fl_value_stats *channel = &stats->channels[i];
        /* `normalize` cannot divide by the 0 of a channel that never varies. */
        double deviation =
            channel->least < channel->most ? fl_value_stats_deviation(channel) / scale : 1;
        const char *comma = i > 0 ? ", " : "";
        m += snprintf(means + m, sizeof means - m, "%s%.*g", comma, digits, channel->mean / scale);
        d += snprintf(deviations + d, sizeof deviations - d, "%s%.*g", comma, digits, deviation);
    }
    fl_print("  - normalize:");
    fl_print("      mean: [%s]", means);
    fl_print("      std: [%s]", deviations);
}

void fl_channel_report_print(const fl_decode_opts *opts, const fl_dataset_check *result)
{
    fl_print("  %7s %11s %11s %11s %11s", opts->bands.at ? "band" : "channel", "min", "max", "mean",
             "std");
    for (int i = 0; i < opts->channels; i++)
        print_channel(opts->bands.at ? (int)opts->bands.at[i] : i, &result->decoded.channels[i],
                      &result->stored.channels[i]);
    fl_print("This stage gives each channel a mean of 0 and a standard deviation of 1:");
    print_normalize(opts, &result->decoded);
}
