#include "pipeline/engine/explain.h"

#include <limits.h>
#include <stdlib.h>

#include "pipeline/support/text.h"

/* JSON holds only UTF-8, and a path may hold any bytes. */
static json_t *escaped(const char *text)
{
    char safe[4 * PATH_MAX];
    return json_string(fl_text_escape(text, safe, sizeof safe));
}

static json_t *label_of(const fl_dataset *dataset, int64_t index)
{
    int columns = fl_dataset_label_format(dataset).columns;
    if (columns == 0) {
        int64_t label;
        fl_dataset_label(dataset, index, &label);
        return json_integer(label);
    }
    float *values = calloc(columns, sizeof *values);
    if (!values)
        return NULL;
    fl_dataset_label(dataset, index, values);
    json_t *row = json_array();
    for (int i = 0; i < columns; i++)
        json_array_append_new(row, json_real(values[i]));
    free(values);
    return row;
}

static json_t *describe(const fl_feed *feed, const fl_sample *sample, bool valid)
{
    char path[PATH_MAX];
    fl_dataset_path(feed->dataset, sample->index, path, sizeof path);
    return json_pack(
        "{s:I, s:o, s:o, s:b}", "index", (json_int_t)sample->index, "path", escaped(path), "label",
        valid ? label_of(feed->dataset, sample->index) : json_integer(FL_NO_LABEL), "valid", valid);
}

static fl_status follow(const fl_feed *feed, fl_slice slice, fl_sample *sample, fl_workbench *bench,
                        json_t *account)
{
    json_t *stages = json_array(), *bad = json_array();
    fl_tally uncounted = {0};
    fl_sample_verdict verdict;
    do {
        fl_sample_read(feed, sample, &uncounted);
        verdict = fl_sample_decode(feed, slice, sample, bench, stages, &uncounted);
        if (verdict != FL_SAMPLE_GOOD) {
            json_array_clear(stages);
            json_array_append_new(bad, escaped(sample->error.message));
        }
    } while (verdict == FL_SAMPLE_REPLACED);

    json_object_update_new(account, describe(feed, sample, verdict == FL_SAMPLE_GOOD));
    if (json_array_size(bad) > 0)
        json_object_set(account, "bad_samples", bad);
    json_decref(bad);
    json_object_set_new(account, "stages", stages);
    return verdict == FL_SAMPLE_FAILS_BATCH ? sample->error.status : FL_OK;
}

fl_status fl_explain(const fl_feed *feed, fl_slice slice, uint64_t position, fl_workbench *bench,
                     json_t **account, fl_error *err)
{
    *account =
        json_pack("{s:I, s:I}", "epoch", (json_int_t)slice.epoch, "position", (json_int_t)position);
    if (!*account)
        return fl_fail_memory(err);
    if (position >= (uint64_t)feed->length) {
        json_object_update_new(*account,
                               json_pack("{s:i, s:n, s:i, s:b, s:[]}", "index", -1, "path", "label",
                                         FL_NO_LABEL, "valid", false, "stages"));
        return FL_OK;
    }
    fl_sample sample = {.address = {slice.seed, slice.epoch, position}};
    fl_status status = follow(feed, slice, &sample, bench, *account);
    fl_buffer_free(&sample.file);
    if (status != FL_OK) {
        *err = sample.error;
        json_decref(*account);
        *account = NULL;
    }
    return status;
}
