#include "clients/cli/reports/window_report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "clients/cli/terminal/figures.h"
#include "clients/cli/terminal/terminal.h"
#include "pipeline/dataset/sample_file.h"
#include "pipeline/dataset/sampler/window.h"

enum { MEASURED_SAMPLES = 16, MEASURED_BATCHES = 64, MOST_RANKS = 64 };

/* Consecutive samples are scattered if so many others, with their headers, fit between them. */
enum { SCATTERED = 8, HEADER_BYTES = 1024, MEASURED_PAIRS = 64 };

/* The bytes that the schema's columns hold for a sample, on average; 0 if none could be read. */
static double mean_sample_bytes(const fl_pipeline *pipeline)
{
    const fl_dataset *dataset = pipeline->dataset;
    bool is_read[FL_MAX_COLUMNS] = {0};
    for (int i = 0; i < pipeline->schema.count; i++) {
        int column = pipeline->schema.fields[i].column;
        if (column != FL_NO_COLUMN)
            is_read[column] = fl_dataset_column(dataset, column).is_reference;
    }
    fl_sample_file file = {0};
    double mean = 0;
    for (int column = 0; column < FL_MAX_COLUMNS; column++) {
        double bytes = 0, count = 0;
        for (int64_t i = 0; is_read[column] && i < MEASURED_SAMPLES; i++) {
            int64_t index = (2 * i + 1) * fl_dataset_size(dataset) / 2 / MEASURED_SAMPLES;
            fl_error ignored; /* the rest of the check reports bad samples */
            if (fl_sample_file_read(&file, dataset, column, index, FL_READ_FOR_PIXELS, &ignored) ==
                FL_OK) {
                bytes += (double)fl_sample_file_size(&file);
                count++;
            }
        }
        mean += count > 0 ? bytes / count : 0;
    }
    fl_sample_file_free(&file);
    return mean;
}

/* A tar of a class tree is listed by name, but may have been packed in any order. */
static bool is_scattered(const fl_dataset *dataset, double sample_bytes)
{
    int64_t pairs = fl_dataset_size(dataset) - 1, measured = FL_MIN(pairs, MEASURED_PAIRS), far = 0;
    for (int64_t i = 0; i < measured; i++) {
        int64_t index = i * pairs / measured;
        far += (double)fl_dataset_distance(dataset, index, index + 1) >
               SCATTERED * (sample_bytes + HEADER_BYTES);
    }
    return 2 * far > measured;
}

static int compare_labels(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

/* The distinct labels in a batch, on average over the first epoch. `labels` has room for one. */
static double classes_per_batch(const fl_pipeline *pipeline, const fl_sampler *sampler,
                                int64_t rows, int64_t *labels)
{
    int64_t batches = pipeline->length / rows, measured = FL_MIN(batches, MEASURED_BATCHES);
    int64_t classes = 0;
    for (int64_t i = 0; i < measured; i++) {
        fl_draw_key address = {.seed = (uint64_t)pipeline->recipe->seed,
                               .position = (uint64_t)(i * batches / measured * rows)};
        for (int64_t row = 0; row < rows; row++, address.position++)
            fl_dataset_label(pipeline->dataset, fl_sampler_pick(sampler, address), &labels[row]);
        qsort(labels, rows, sizeof *labels, compare_labels);
        for (int64_t row = 0; row < rows; row++)
            classes += row == 0 || labels[row] != labels[row - 1];
    }
    return (double)classes / (double)measured;
}

static fl_status print_mixing(const fl_pipeline *pipeline, fl_error *err)
{
    if (fl_dataset_label_format(pipeline->dataset).columns > 0)
        return FL_OK;
    int64_t rows = FL_MIN(pipeline->recipe->format.batch_size, pipeline->length);
    int64_t *labels = malloc(rows * sizeof *labels);
    if (!labels)
        return fl_fail_memory(err);
    fl_sampler_opts without_window = *pipeline->sampler.opts;
    without_window.window = 0;
    fl_sampler global = pipeline->sampler;
    global.opts = &without_window;
    double ours = classes_per_batch(pipeline, &pipeline->sampler, rows, labels);
    double best = classes_per_batch(pipeline, &global, rows, labels);
    free(labels);
    if (best > 1)
        fl_print("  a batch of %" PRId64 " holds %.1f classes, and %.1f with the global shuffle",
                 rows, ours, best);
    return FL_OK;
}

static void print_ranks(const fl_pipeline *pipeline, double sample_bytes)
{
    fl_streams streams = fl_window_streams(&pipeline->sampler);
    int64_t rows = pipeline->recipe->format.batch_size;
    fl_print("  what a rank needs at a time, with batches of %" PRId64 ":", rows);
    fl_print("  %7s %8s %12s %12s  %s", "ranks", "streams", "samples", "about", "overlap");
    for (int64_t ranks = 1; ranks <= MOST_RANKS && (ranks == 1 || ranks * rows <= pipeline->length);
         ranks *= 2) {
        fl_step_share share = {.step = ranks * rows, .rows = rows};
        int64_t read = fl_streams_read(streams, share);
        int64_t samples = FL_MIN(read * fl_window_size(&pipeline->sampler), pipeline->length);
        fl_print("  %7" PRId64 " %8" PRId64 " %12s %12s  %7.1f", ranks, read,
                 fl_figure_count((double)samples).text,
                 fl_figure_bytes((double)samples * sample_bytes).text,
                 fl_streams_overlap(streams, share));
    }
    fl_print("  the overlap is how many ranks read each stream; it costs nothing within a host");
}

fl_status fl_window_report_print(const fl_pipeline *pipeline, fl_error *err)
{
    const fl_sampler *sampler = &pipeline->sampler;
    int64_t block = fl_window_block_size(sampler), window = fl_window_size(sampler);
    double sample_bytes = mean_sample_bytes(pipeline);
    fl_print("window shuffle: %d streams in runs of %d", sampler->opts->streams,
             sampler->opts->group);
    fl_print("  a stream mixes up to %s samples, in blocks of %s (about %s)",
             fl_figure_count((double)window).text, fl_figure_count((double)block).text,
             fl_figure_bytes((double)block * sample_bytes).text);
    if (block < sampler->opts->block)
        fl_print("  the blocks are smaller than sampler.block, as the dataset is smaller than the "
                 "window");
    if (is_scattered(pipeline->dataset, sample_bytes))
        fl_print("  consecutive samples lie far apart in their files, so a block takes many reads; "
                 "pack them in the order of their names, as tar --sort=name does");
    FL_TRY(print_mixing(pipeline, err));
    print_ranks(pipeline, sample_bytes);
    return FL_OK;
}
