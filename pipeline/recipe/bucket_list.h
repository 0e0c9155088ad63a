/* The value of `sampler.buckets`, which is a list of sizes or a rule that makes one. */
#pragma once

#include "pipeline/yaml/node.h"
#include "stages/option.h"

/* Gives each size once, by rising width over height and then by rising area. So the same buckets
 * have the same fingerprint and order, however they were written. */
fl_status fl_bucket_list_read(const fl_node *node, fl_arena *arena, fl_sizes *buckets,
                              fl_error *err);
