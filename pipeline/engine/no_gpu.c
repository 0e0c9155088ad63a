/* gpu.h in a build without CUDA. No pipeline passes the probe, so no row comes here. */
#include "pipeline/engine/gpu.h"

fl_status fl_gpu_describe(int device, fl_gpu_facts *facts, fl_error *err)
{
    (void)facts;
    return fl_gpu_probe(device, err);
}

fl_status fl_gpu_probe(int device, fl_error *err)
{
    (void)device;
    return fl_fail(err, FL_ERR_VALUE, "this build has no CUDA");
}

bool fl_gpu_pin(int device, void *data, size_t size, const fl_log *log)
{
    (void)device, (void)data, (void)size, (void)log;
    return false;
}

bool fl_gpu_unpin(int device, void *data)
{
    (void)device, (void)data;
    return true;
}

fl_status fl_gpu_new(const fl_engine_config *config, fl_gpu_done_fn *done, void *context,
                     fl_gpu **gpu, fl_error *err)
{
    (void)config, (void)done, (void)context, (void)err;
    *gpu = NULL;
    return FL_OK;
}

fl_status fl_gpu_start(fl_gpu *gpu, const fl_pipeline *const *pipelines, int count, fl_error *err)
{
    (void)gpu, (void)pipelines, (void)count, (void)err;
    return FL_OK;
}

int fl_gpu_admit(fl_gpu *gpu, const fl_job *job)
{
    (void)gpu, (void)job;
    return FL_CPU;
}

void fl_gpu_destroy(fl_gpu **gpu)
{
    (void)gpu;
}

size_t fl_gpu_staging_bytes(const fl_gpu *gpu)
{
    (void)gpu;
    return 0;
}

bool fl_gpu_reserve(fl_gpu *gpu, fl_job *job, fl_gpu_image *image, fl_gpu_reservation *reservation)
{
    (void)gpu, (void)job, (void)image, (void)reservation;
    return false;
}

void fl_gpu_end_reservation(fl_gpu_reservation *reservation, const size_t *offsets)
{
    (void)reservation, (void)offsets;
}

bool fl_gpu_flush(fl_gpu *gpu, fl_job *job)
{
    (void)gpu, (void)job;
    return false;
}
