/* A line that shows how far long work has got, on standard error if that is a terminal. Any thread
 * may call these. */
#pragma once

#include <stdint.h>

/* As fl_log's `progress`. Work that ends within half a second is never shown. */
void fl_progress_show(void *context, const char *what, uint64_t done, uint64_t total);

/* Bracket other output, so that it never lands in the middle of the line. */
void fl_progress_hide(void);
void fl_progress_allow(void);
