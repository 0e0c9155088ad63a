#include "stages/random/portable_math.h"

#include <math.h>

/* Enough terms of each series for its reduced argument; rint, fmod, frexp and ldexp are exact. */
enum { TERMS = 14 };

double fl_exp(double x)
{
    /* ln 2 in two parts, the first short enough that its multiples are exact. */
    const double ln2_high = 0x1.62e42fee00000p-1, ln2_low = 0x1.a39ef35793c76p-33;
    double doublings = rint(x / M_LN2);
    double rest = x - doublings * ln2_high - doublings * ln2_low;
    double sum = 1;
    for (int n = TERMS; n > 0; n--)
        sum = 1 + sum * rest / n;
    return ldexp(sum, (int)doublings);
}

double fl_log_e(double x)
{
    int exponent;
    double mantissa = frexp(x, &exponent);
    if (mantissa < M_SQRT1_2) {
        mantissa *= 2;
        exponent--;
    }
    /* ln m = 2 artanh((m - 1) / (m + 1)) */
    double z = (mantissa - 1) / (mantissa + 1), sum = 0;
    for (int n = 2 * TERMS - 1; n > 0; n -= 2)
        sum = 1.0 / n + sum * z * z;
    return exponent * M_LN2 + 2 * z * sum;
}

/* The series of cos x for `first` 0, and of sin(x) / x for `first` 1. */
static double alternating_series(double x, int first)
{
    double sum = 1;
    for (int n = 2 * TERMS + first; n > 1; n -= 2)
        sum = 1 - sum * x * x / (n * (n - 1));
    return sum;
}

static double sine_after_quarter_turns(double angle, unsigned turns)
{
    angle = fmod(angle, 360);
    double quarters = rint(angle / 90);
    double x = (angle - 90 * quarters) * (M_PI / 180);
    turns += (unsigned)(int)quarters;
    double value = turns & 1 ? alternating_series(x, 0) : x * alternating_series(x, 1);
    return turns & 2 ? -value : value;
}

double fl_sin_degrees(double angle)
{
    return sine_after_quarter_turns(angle, 0);
}

double fl_cos_degrees(double angle)
{
    return sine_after_quarter_turns(angle, 1);
}

double fl_tan_degrees(double angle)
{
    return fl_sin_degrees(angle) / fl_cos_degrees(angle);
}
