/* A slice as text that people log and paste: s0-e3-p1280-n64-0cbf1bf6 is the seed, epoch, first
 * position and count, and then the first four digits of each fingerprint, which may be left out. */
#pragma once

#include "kernels/base/status.h"
#include "pipeline/support/slice.h"

enum { FL_ADDRESS_SIZE = 96 };

typedef struct {
    uint64_t dataset, recipe;
} fl_fingerprints;

/* "dataset", "recipe" or "dataset and recipe"; NULL if they are equal. */
const char *fl_fingerprints_difference(fl_fingerprints a, fl_fingerprints b);

void fl_address_write(fl_slice slice, fl_fingerprints of, char text[FL_ADDRESS_SIZE]);

/* Fails with FL_ERR_MISMATCH if the address has fingerprints that differ from `of`.
 * `former_dataset`, the dataset's fingerprint in release 0.1.0, is accepted too. */
fl_status fl_address_read(const char *text, fl_fingerprints of, uint64_t former_dataset,
                          fl_slice *slice, fl_error *err);
