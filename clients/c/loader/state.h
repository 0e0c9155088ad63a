/* A loader's checkpoint, as JSON. docs/reference/distributed.md describes the format. */
#pragma once

#include "clients/c/loader/steps.h"
#include "pipeline/support/address.h"

typedef struct {
    fl_cursor cursor;
    bool ended; /* the trainer has seen the pass end, so the next pass starts a new epoch */
} fl_state;

/* Text for the caller to free, or NULL when out of memory. */
char *fl_state_write(const fl_state *state, fl_fingerprints fingerprints);

fl_status fl_state_read(const char *text, fl_state *state, fl_fingerprints *fingerprints,
                        fl_error *err);
