#include "clients/cli/terminal/figures.h"

#include <math.h>
#include <stdio.h>

#include "kernels/base/status.h"

fl_figure fl_figure_count(double count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%.0f", fmin(fmax(count, 0), 1e19));
    fl_figure figure = {""};
    for (int i = 0, used = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            figure.text[used++] = ',';
        figure.text[used++] = digits[i];
    }
    return figure;
}

static fl_figure with_unit(double value, int decimals, const char *unit)
{
    fl_figure figure;
    snprintf(figure.text, sizeof figure.text, "%.*f %s", decimals, value, unit);
    return figure;
}

fl_figure fl_figure_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < FL_COUNT(units); unit++)
        bytes /= 1024;
    return with_unit(bytes, unit > 0 && bytes < 10, units[unit]);
}

fl_figure fl_figure_milliseconds(double seconds)
{
    return with_unit(1000 * seconds, seconds < 0.01 ? 2 : 0, "ms");
}

fl_figure fl_figure_duration(double seconds)
{
    if (seconds < 120)
        return with_unit(seconds, 0, "s");
    return seconds < 7200 ? with_unit(seconds / 60, 0, "min") : with_unit(seconds / 3600, 0, "h");
}
