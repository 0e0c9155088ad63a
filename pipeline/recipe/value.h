/* Reads the value of one option from a node. */
#pragma once

#include "pipeline/recipe/node.h"
#include "stages/option.h"

/* Checks `node` against the option and fills `field`; what that points to lives in `arena`. */
fl_status fl_value_read(const fl_option *option, const fl_node *node, void *field, fl_arena *arena,
                        fl_error *err);
