/* Reads the recipe's `mask_labels`, which has one of these forms:
 *
 *     {0: 255, 1-150: 0-149}            stored values, or ranges of them, and their labels
 *     {"128,0,0": 1, "#008000": 2}      colors and their labels
 *     [[0, 0, 0], [128, 0, 0]]          colors, whose positions are their labels
 *     label_colors.txt                  the same, in a file with a color on each line
 *
 * A map may also have `default`, the label of all that it does not list, and `colors`, a list or a
 * file that its own entries amend. Whatever could be read in two ways is refused. */
#pragma once

#include "pipeline/yaml/node.h"
#include "stages/option.h"

/* The part of the option's value that names a file, or NULL. */
const fl_node *fl_mask_table_path(const fl_node *value);

/* `file` has the contents of that file, if there is one. The table lives in `arena`. */
fl_status fl_mask_table_read(const fl_node *value, fl_bytes file, fl_arena *arena,
                             fl_mask_table *table, fl_error *err);
