#include "pipeline/support/slice.h"

#include <stddef.h>

const char *const fl_last_batch_names[] = {"drop", "partial", "pad", NULL};
