/* Takes over the terminal for a live view, and gives it back as it was. */
#pragma once

#include <stdint.h>

#include "kernels/base/status.h"

typedef enum {
    FL_CONSOLE_NOTHING,
    FL_CONSOLE_REDRAW, /* the terminal was resized, or the command resumed */
    FL_CONSOLE_NEXT,   /* Tab */
    FL_CONSOLE_QUIT,   /* q, or a signal */
} fl_console_event;

/* Comes before any thread starts. `news` is then readable whenever a wait would end at once. */
fl_status fl_console_open(int *news, fl_error *err);
void fl_console_close(void);

/* Until something happens or the deadline, by fl_now(), passes. */
fl_console_event fl_console_wait(int64_t deadline);
