/* Chooses the rows of a listing that a dataset keeps, in three steps:
 *
 *     where.c    `source.where` keeps the rows that have certain values
 *     groups.c   `source.split` with a group keeps whole groups of what is left
 *     split.c    `source.split` without one keeps single rows, and `source.limit` a few of them
 *
 * - The kept rows stay in the listing's order, and the classes stay those of the whole listing.
 * - Which rows they are depends on the values and on `split.seed` alone: not on the order of a
 *   list's rows, on where the dataset lies, or on the release. */
#pragma once

#include "pipeline/dataset/dataset.h"
#include "pipeline/support/compare.h"

/* Fills `rows`, which is empty, with an int64_t for each row of the listing that it keeps of the
 * dataset's, in ascending order. It stays empty if `opts` do not ask for the step; to keep nothing
 * is an error. */
typedef fl_status fl_selection_step(const fl_dataset *dataset, const fl_source_opts *opts,
                                    const fl_log *log, fl_buffer *rows, fl_error *err);

fl_selection_step fl_select_where, fl_select_groups, fl_select_samples;

static inline bool fl_split_keeps(const fl_split_opts *split, uint64_t fold)
{
    return (fold == (uint64_t)split->fold) == (split->part == FL_PART_VALIDATION);
}
