/* Where each row starts when the patches of all rows are concatenated.
 *
 * A row's place depends on the rows before it, but workers write rows in any order. So each pass of
 * a job lays the batch out by the counts that the pass before it found, and the job is done once a
 * pass finds those counts again. The caller provides the locking, but the starts do not change
 * during a pass, so reading them needs none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct fl_patch_offsets fl_patch_offsets;

/* A row has `blank_count` patches unless a pass notes otherwise. NULL when out of memory. */
fl_patch_offsets *fl_patch_offsets_new(int views, int rows, int64_t blank_count);
void fl_patch_offsets_destroy(fl_patch_offsets **offsets);

/* The first patch of a row. The row after the last gives the total. */
int64_t fl_patch_offsets_start(const fl_patch_offsets *offsets, int view, int row);

/* Notes a row's count in this pass. False if its place has another. */
bool fl_patch_offsets_note(fl_patch_offsets *offsets, int view, int row, int64_t count);

/* Lays the rows out by this pass's counts, and forgets those. True if no start has changed. */
bool fl_patch_offsets_end_pass(fl_patch_offsets *offsets);
