/* Transcendental functions made of + - * / alone. The C library's last bit depends on the
 * processor, and a draw must not. Each is within a few units in the last place for the moderate
 * arguments that recipes allow. */
#pragma once

double fl_exp(double x);

/* For x > 0. */
double fl_log_e(double x);

/* Multiples of 90 degrees are exact. */
double fl_sin_degrees(double angle);
double fl_cos_degrees(double angle);
double fl_tan_degrees(double angle);
