/* What the command shows people. Users' text is escaped, so a file's name cannot steer a terminal.
 */
#pragma once

#include "pipeline/support/log.h"

/* Writes lines to standard error, and progress too if that is a terminal. */
extern const fl_log fl_terminal;

/* Writes one line to standard output. */
void fl_print(const char *format, ...) FL_PRINTF(1);
