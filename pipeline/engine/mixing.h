/* The `mix` stage at work on a batch whose rows have all landed. */
#pragma once

#include "kernels/image/mix.h"
#include "pipeline/engine/job.h"
#include "stages/batch/mix.h"

/* What is drawn for the slice, whose images have that size. */
fl_mix fl_pipeline_draw_mix(const fl_pipeline *pipeline, fl_slice slice, fl_size size);

static inline fl_mix_weights fl_mix_weights_of(const fl_mix *mix)
{
    return (fl_mix_weights){(float)mix->weight, (float)(1 - mix->weight)};
}

/* Gives each valid row its partner. A row that is not valid is nobody's. */
void fl_rows_pair(const fl_mix_opts *opts, fl_batch_row *rows, int count);

/* Writes the soft labels of the valid rows, and mixes their images unless a GPU has. */
fl_status fl_job_mix(fl_job *job, fl_error *err);
