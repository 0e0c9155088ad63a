/* What the files of this folder share. layout.c places a job's tensors in its memory, job.c finds
 * their shapes from the rows, and finish.c completes the batch. */
#pragma once

#include "pipeline/engine/job/job.h"

static inline bool fl_job_wants(const fl_job *job, int field)
{
    return fl_field_set_has(job->fields, field);
}

static inline const fl_field *fl_job_field(const fl_job *job, int field)
{
    return &job->pipeline->schema.fields[field];
}

static inline int fl_job_views(const fl_job *job, int field)
{
    return fl_field_views(fl_job_field(job, field), &job->pipeline->recipe->format);
}

static inline bool fl_job_is_in_packet(const fl_job *job, int field)
{
    return job->packet && field == FL_MAIN_IMAGE;
}

/* Whether the field's rows are written in place in the job's memory. */
static inline bool fl_job_has_rows(const fl_job *job, int field)
{
    return fl_job_wants(job, field) && !job->ragged[field] && !fl_job_is_in_packet(job, field);
}

/* layout.c */

/* Lays out every field but the ragged ones. The sizes must be known. */
fl_status fl_job_lay_out(fl_job *job, fl_error *err);

/* Does that, and then takes the memory. */
fl_status fl_job_reserve_memory(fl_job *job, fl_error *err);

/* Of one view of a field whose rows all have one size. */
size_t fl_job_row_bytes(const fl_job *job, int field, int view);

/* After the rows: ends the packet, adds the ragged fields and clears the gaps between tensors. */
fl_status fl_job_complete_layout(fl_job *job, fl_error *err);

void fl_job_free_ragged_rows(fl_job *job);

/* job.c */

/* A batch of padding alone still needs a shape that the model accepts. `plans` is room for one for
 * each output. */
fl_status fl_job_fix_shape_without_images(fl_job *job, fl_plan *plans, fl_error *err);
