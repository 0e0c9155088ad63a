#include "pipeline/engine/mixing.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/recipe/draw.h"

fl_mix fl_pipeline_draw_mix(const fl_pipeline *pipeline, fl_slice slice, fl_size size)
{
    const fl_recipe *recipe = pipeline->recipe;
    fl_rng rng = fl_stage_slice_rng(&recipe->stages[fl_recipe_find(recipe, FL_ROLE_MIX)], slice, 0);
    return fl_mix_draw(recipe->format.mix, &rng, size);
}

static int previous_valid(const fl_batch_row *rows, int count, int row)
{
    do
        row = (row + count - 1) % count;
    while (!rows[row].valid);
    return row;
}

void fl_rows_pair(const fl_mix_opts *opts, fl_batch_row *rows, int count)
{
    for (int row = 0, opposite = 0; row < count; row++) {
        if (!rows[row].valid)
            continue;
        opposite = previous_valid(rows, count, opposite);
        rows[row].partner =
            opts->partner == FL_PARTNER_ROLL ? previous_valid(rows, count, row) : opposite;
    }
}

static void mix_image(const fl_job *job, const fl_mix *mix, void *own, const void *partner)
{
    const fl_format *format = &job->pipeline->recipe->format;
    fl_size size = job->sizes[0];
    int channels = format->decode->channels;
    if (mix->kind == FL_MIX_PASTE)
        fl_mix_paste(&format->pack, size, channels, mix->box, own, partner);
    else
        fl_mix_blend(job->pipeline->config.kernels, format->pack.dtype, fl_mix_weights_of(mix), own,
                     partner, (size_t)size.height * size.width * channels);
}

/* Partners form cycles. Going round one, each row is changed only after it has been used, except
 * the first, of which `spare` keeps a copy. */
static void mix_cycle(const fl_job *job, const fl_mix *mix, int first, bool *done, void *spare)
{
    memcpy(spare, fl_job_row(job, FL_FIELD_IMAGES, first), fl_job_row_bytes(job, FL_FIELD_IMAGES));
    for (int row = first; !done[row]; row = job->rows[row].partner) {
        int partner = job->rows[row].partner;
        mix_image(job, mix, fl_job_row(job, FL_FIELD_IMAGES, row),
                  partner == first ? spare : fl_job_row(job, FL_FIELD_IMAGES, partner));
        done[row] = true;
    }
}

/* `spare` has room for one label. */
static void add_label(const fl_job *job, int row, float weight, float *soft, float *spare)
{
    const fl_dataset *dataset = job->pipeline->dataset;
    int columns = fl_dataset_label_format(dataset).columns, width = job->pipeline->labels.columns;
    double smoothing = job->pipeline->recipe->format.mix->smoothing;
    if (columns > 0) {
        fl_dataset_label(dataset, job->rows[row].index, spare);
    } else {
        int64_t label;
        fl_dataset_label(dataset, job->rows[row].index, &label);
        if (label < 0)
            return;
        memset(spare, 0, width * sizeof *spare);
        spare[label] = 1;
    }
    for (int i = 0; i < width; i++)
        soft[i] += (float)(spare[i] * (1 - smoothing) + smoothing / width) * weight;
}

static void mix_rows(fl_job *job, bool *done, void *spare)
{
    fl_mix mix = fl_pipeline_draw_mix(job->pipeline, job->slice, job->sizes[0]);
    fl_mix_weights weights = fl_mix_weights_of(&mix);
    fl_rows_pair(job->pipeline->recipe->format.mix, job->rows, job->samples);
    for (int row = 0; row < job->samples; row++) {
        if (!job->rows[row].valid)
            continue;
        if (mix.kind != FL_MIX_NONE && !job->mixed && !done[row])
            mix_cycle(job, &mix, row, done, spare);
        float *soft = fl_job_row(job, FL_FIELD_LABELS, row);
        memset(soft, 0, fl_job_row_bytes(job, FL_FIELD_LABELS));
        add_label(job, job->rows[row].partner, weights.partner, soft, spare);
        add_label(job, row, weights.own, soft, spare);
    }
}

fl_status fl_job_mix(fl_job *job, fl_error *err)
{
    size_t image = fl_job_row_bytes(job, FL_FIELD_IMAGES);
    size_t label = fl_job_row_bytes(job, FL_FIELD_LABELS);
    void *spare = malloc(FL_MAX(image, label));
    bool *done = calloc(job->slice.count, sizeof *done), allocated = spare && done;
    if (allocated)
        mix_rows(job, done, spare);
    free(spare);
    free(done);
    return allocated ? FL_OK : fl_fail_memory(err);
}
