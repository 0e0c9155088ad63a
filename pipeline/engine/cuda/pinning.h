/* Pinning and unpinning may wait for a GPU without a timeout, and hold up CUDA's other calls
 * meanwhile. So they happen only while no stream has work on any GPU, and never after one is lost.
 * The streams' own waits have a timeout, which bounds the wait for such a moment. CUDA's contexts
 * belong to the whole process, so this state does too. */
#pragma once

#include <stdbool.h>

/* A stream's thread calls these around the work that it queues and waits for. */
void fl_gpu_work_begins(void);
void fl_gpu_work_ends(bool device_is_lost);
