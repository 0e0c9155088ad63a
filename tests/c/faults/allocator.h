/* Makes allocations fail, in every thread: those of malloc and its kin, by Feedline or a library,
 * and each use of an arena or a growing buffer, which would seldom reach malloc. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* Lets that many succeed, and then fails one, or all if the shortage `lasts`. */
void fail_allocation(long after, bool lasts);

/* Whether any has failed. */
bool stop_failing(void);

/* Whether an append to a buffer that has room counts as an allocation, as it does at first. */
extern atomic_bool appends_may_fail;
