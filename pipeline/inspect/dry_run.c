#include "pipeline/inspect/dry_run.h"

#include <poll.h>
#include <string.h>

#include "pipeline/engine/engine.h"
#include "pipeline/support/thread.h"

fl_slice fl_recipe_first_slice(const fl_recipe *recipe)
{
    return (fl_slice){.seed = (uint64_t)recipe->seed, .count = (uint64_t)recipe->format.batch_size};
}

static fl_status reserve(void *owner, size_t bytes, size_t kept, uint8_t **data, fl_error *err)
{
    fl_buffer *memory = owner, larger = {0};
    if (bytes > memory->capacity) {
        FL_TRY(fl_buffer_resize(&larger, bytes, err));
        if (kept > 0)
            memcpy(larger.data, memory->data, kept);
        fl_buffer_free(memory);
        *memory = larger;
    }
    memory->size = bytes;
    *data = memory->data;
    return FL_OK;
}

static fl_status run_on_new_engine(fl_job *job, int event, fl_error *err)
{
    fl_engine *engine;
    FL_TRY(fl_engine_new(&job->pipeline->config, event, &engine, err));
    if (fl_engine_start_gpus(engine, &job->pipeline, 1, err) == FL_OK) {
        fl_engine_submit(engine, job);
        while (!fl_engine_collect(engine))
            poll(&(struct pollfd){.fd = event, .events = POLLIN}, 1, -1);
        *err = job->error;
    }
    fl_engine_destroy(&engine);
    return err->status;
}

fl_status fl_dry_run_slice(const fl_pipeline *pipeline, fl_slice slice, fl_buffer *memory,
                           fl_job **job, fl_error *err)
{
    return fl_dry_run_fields(pipeline, slice, fl_schema_default_fields(&pipeline->schema), memory,
                             job, err);
}

fl_status fl_dry_run_fields(const fl_pipeline *pipeline, fl_slice slice, fl_field_set fields,
                            fl_buffer *memory, fl_job **job, fl_error *err)
{
    *job = NULL;
    FL_TRY(fl_job_new(pipeline, slice, fields, reserve, job, err));
    (*job)->owner = memory;
    int event;
    FL_TRY(fl_event_open(&event, err));
    fl_status status = run_on_new_engine(*job, event, err);
    fl_close(&event);
    return status;
}
