#include "pipeline/support/gpu_limits.h"

#include <stdlib.h>

#include "pipeline/support/packet_terms.h"
#include "pipeline/support/text.h"

enum { MOST_SECONDS = 86400 };

fl_status fl_gpu_limits_from_environment(fl_gpu_limits *limits, fl_error *err)
{
    const char *memory = getenv("FEEDLINE_GPU_MEMORY"), *timeout = getenv("FEEDLINE_GPU_TIMEOUT");
    int64_t bytes = (int64_t)limits->memory, seconds = limits->patience / FL_SECOND;
    if (memory && (!fl_text_to_bytes(memory, &bytes) || bytes < FL_MIN_WORK_AREA))
        return fl_fail(err, FL_ERR_VALUE,
                       "FEEDLINE_GPU_MEMORY is '%s'; it must be a size of at least 1M", memory);
    if (timeout && (!fl_text_to_count(timeout, &seconds) || seconds < 1 || seconds > MOST_SECONDS))
        return fl_fail(err, FL_ERR_VALUE,
                       "FEEDLINE_GPU_TIMEOUT is '%s'; it must be from 1 to %d seconds", timeout,
                       MOST_SECONDS);
    *limits = (fl_gpu_limits){(size_t)bytes, seconds * FL_SECOND};
    return FL_OK;
}
