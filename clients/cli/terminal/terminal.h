/* The command's messages and progress line. Any thread may write. The progress line is erased
 * before other output, and users' text is escaped, so that a file's name cannot control the
 * terminal. */
#pragma once

#include "pipeline/support/log.h"

/* Writes lines to standard error, and progress too if that is a terminal. */
extern const fl_log fl_terminal;

/* Writes one line to standard output. */
void fl_print(const char *format, ...) FL_PRINTF(1);
