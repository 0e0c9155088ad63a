/* What the libFuzzer targets share. scripts/fuzz runs each in a folder of its own, where it may
 * write. */
#pragma once

#include "kernels/base/buffer.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

_Noreturn void report_finding(const char *file, int line, const char *text);

#define require(condition) ((condition) ? (void)0 : report_finding(__FILE__, __LINE__, #condition))

/* Expects an `fl_error err` in scope, which `call` fills. */
#define require_ok(call) \
    ((call) == FL_OK ? (void)0 : report_finding(__FILE__, __LINE__, err.message))

/* A failure has the status that bad input calls for, and a reason. */
#define require_refusal(err, expected)            \
    ((err).status == (expected) && *(err).message \
         ? (void)0                                \
         : report_finding(__FILE__, __LINE__, (err).message))

/* Takes the bytes up to the separator, or else all, off the front of `input`. */
fl_bytes take_part(fl_bytes *input, const char *separator, size_t separator_size);

/* Takes the first byte off `input`; 0 if there is none. */
int take_byte(fl_bytes *input);

/* Of the exact size, so that the sanitizer sees a read past the end. The caller frees it. */
char *copy_as_text(fl_bytes bytes);

void write_bytes(const char *path, fl_bytes bytes);

/* Makes lrand48 depend on the input alone, so that a finding can be replayed. */
void seed_from(fl_bytes input);

fl_rect random_rect(fl_size size);
void require_same_pixels(const fl_patch *a, const fl_patch *b, fl_rect rect);
