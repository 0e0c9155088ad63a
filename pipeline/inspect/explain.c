#include "pipeline/inspect/explain.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/sample_reading.h"
#include "pipeline/recipe/draw.h"
#include "pipeline/support/text.h"
#include "stages/objects/objects.h"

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

static json_t *path_of(const fl_pipeline *pipeline, int64_t index)
{
    char path[PATH_MAX];
    return escaped(fl_dataset_path(pipeline->dataset, index, path, sizeof path));
}

static json_t *describe(const fl_pipeline *pipeline, const fl_sample *sample, bool valid)
{
    return json_pack("{s:I, s:o, s:o, s:b}", "index", (json_int_t)sample->index, "path",
                     path_of(pipeline, sample->index), "label",
                     valid ? label_of(pipeline->dataset, sample->index) : json_integer(FL_NO_LABEL),
                     "valid", valid);
}

/* The declared texts, and those of a table's other columns where one of several was drawn. */
static void explain_texts(const fl_pipeline *pipeline, fl_sample *sample,
                          fl_worker_context *context, json_t *explanation)
{
    json_t *fields = json_object();
    for (int i = 0; i < pipeline->schema.count; i++) {
        const fl_field *field = &pipeline->schema.fields[i];
        if (!field->type->chooses_text)
            continue;
        json_t *notes = fl_sample_explain_field(pipeline, sample, context, field);
        if (field->is_declared || json_integer_value(json_object_get(notes, "count")) > 1)
            json_object_set(fields, field->name, notes);
        json_decref(notes);
    }
    if (json_object_size(fields) > 0)
        json_object_set(explanation, "fields", fields);
    json_decref(fields);
}

static void name_partners(const fl_pipeline *pipeline, json_t *stages)
{
    size_t i, k;
    json_t *stage, *partner;
    json_array_foreach (stages, i, stage) {
        json_array_foreach (json_object_get(stage, "partners"), k, partner) {
            int64_t index = json_integer_value(json_object_get(partner, "index"));
            json_t *own_stages = json_incref(json_object_get(partner, "stages"));
            name_partners(pipeline, own_stages);
            /* The keys keep their order, and the path reads best before the long list. */
            json_object_del(partner, "stages");
            json_object_set_new(partner, "path", path_of(pipeline, index));
            json_object_set_new(partner, "stages", own_stages);
        }
    }
}

static double rounded(double coordinate)
{
    return round(coordinate * 1000) / 1000;
}

static json_t *describe_objects(const fl_pipeline *pipeline, const fl_plan *plans)
{
    json_t *list = json_array();
    for (int view = 0; view < pipeline->views; view++) {
        for (int i = 0; i < plans[view].objects->count; i++) {
            const fl_instance *object = &plans[view].objects->at[i];
            fl_box box = object->box;
            json_t *number = pipeline->recipe->format.views > 0 ? json_integer(view) : NULL;
            json_array_append_new(list,
                                  json_pack("{s:o*, s:I, s:[f, f, f, f]}", "view", number, "label",
                                            (json_int_t)object->label, "box", rounded(box.x1),
                                            rounded(box.y1), rounded(box.x2), rounded(box.y2)));
        }
    }
    return list;
}

static fl_status explain_sample(const fl_pipeline *pipeline, fl_slice slice, fl_sample *sample,
                                fl_worker_context *context, json_t *explanation)
{
    json_t *stages = json_array(), *bad = json_array();
    fl_thread_counters uncounted = {0};
    fl_decode_request request = {
        .pipeline = pipeline, .slice = slice, .notes = stages, .counters = &uncounted};
    fl_sample_verdict verdict;
    do {
        fl_sample_read(&request, sample, NULL);
        verdict = fl_sample_decode(&request, sample, context);
        if (verdict != FL_SAMPLE_GOOD) {
            json_array_clear(stages);
            json_array_append_new(bad, escaped(sample->error.message));
        }
    } while (verdict == FL_SAMPLE_REPLACED);

    json_object_update_new(explanation, describe(pipeline, sample, verdict == FL_SAMPLE_GOOD));
    if (json_array_size(bad) > 0)
        json_object_set(explanation, "bad_samples", bad);
    json_decref(bad);
    if (verdict == FL_SAMPLE_GOOD)
        explain_texts(pipeline, sample, context, explanation);
    name_partners(pipeline, stages);
    json_object_set_new(explanation, "stages", stages);
    if (verdict == FL_SAMPLE_GOOD && context->plans->objects)
        json_object_set_new(explanation, "objects", describe_objects(pipeline, context->plans));
    return verdict == FL_SAMPLE_FAILS_BATCH ? sample->error.status : FL_OK;
}

/* Appends the row's explanation, and sets `valid` if the row holds an image. */
static fl_status explain_row(const fl_pipeline *pipeline, fl_slice slice, int row,
                             fl_worker_context *context, json_t *explanations, bool *valid,
                             fl_error *err)
{
    uint64_t position = slice.start + row;
    json_t *explanation =
        json_pack("{s:I, s:I}", "epoch", (json_int_t)slice.epoch, "position", (json_int_t)position);
    if (!explanation)
        return fl_fail_memory(err);
    fl_sample sample = {.address = {slice.seed, slice.epoch, position}};
    fl_status status = FL_OK;
    if (!fl_sampler_is_padding(&pipeline->sampler, sample.address))
        status = explain_sample(pipeline, slice, &sample, context, explanation);
    else
        json_object_update_new(explanation,
                               json_pack("{s:i, s:n, s:i, s:b, s:[]}", "index", -1, "path", "label",
                                         FL_NO_LABEL, "valid", false, "stages"));
    fl_sample_free(&sample);
    *valid = json_is_true(json_object_get(explanation, "valid"));
    if (status == FL_OK)
        json_array_append(explanations, explanation);
    else
        *err = sample.error;
    json_decref(explanation);
    return status;
}

/* The stage's object in a valid row's explanation, or NULL. */
static json_t *notes_of(json_t *explanation, const fl_stage *stage)
{
    size_t i;
    json_t *notes;
    json_array_foreach (json_object_get(explanation, "stages"), i, notes)
        if (strcmp(json_string_value(json_object_get(notes, "stage")), stage->def->name) == 0)
            return notes;
    return NULL;
}

/* What a whole-batch stage does to a row depends on which of all the rows are valid. */
static fl_status explain_batch(const fl_pipeline *pipeline, fl_slice slice,
                               fl_worker_context *context, json_t *explanations, fl_batch_row *rows,
                               json_t **notes, fl_error *err)
{
    const fl_recipe *recipe = pipeline->recipe;
    size_t first = json_array_size(explanations);
    fl_batch batch = {.format = &recipe->format,
                      .schema = &pipeline->schema,
                      .start = slice.start,
                      .count = (int)slice.count,
                      .rows = rows,
                      .size = {1, 1}};
    for (int row = 0; row < batch.count; row++) {
        FL_TRY(explain_row(pipeline, slice, row, context, explanations, &rows[row].valid, err));
        batch.size = rows[row].valid ? fl_plan_size(context->plans) : batch.size;
    }
    for (const fl_stage *stage = recipe->stages; stage < recipe->stages + recipe->stage_count;
         stage++) {
        if (!stage->def->batch.note)
            continue;
        for (int row = 0; row < batch.count; row++)
            notes[row] = notes_of(json_array_get(explanations, first + row), stage);
        fl_rng rng = fl_stage_slice_rng(stage, slice, 0);
        FL_TRY(stage->def->batch.note(fl_stage_phase(stage, slice.epoch)->opts, &rng, &batch, notes,
                                      err));
    }
    return FL_OK;
}

fl_status fl_explain(const fl_pipeline *pipeline, fl_slice slice, int count,
                     fl_worker_context *context, json_t *explanations, fl_error *err)
{
    assert(count >= 0 && (uint64_t)count <= slice.count);
    bool needs_whole_batch = false;
    for (int i = 0; i < pipeline->recipe->stage_count; i++)
        needs_whole_batch |= pipeline->recipe->stages[i].def->batch.note != NULL;
    if (!needs_whole_batch) {
        for (int row = 0; row < count; row++)
            FL_TRY(explain_row(pipeline, slice, row, context, explanations, &(bool){false}, err));
        return FL_OK;
    }
    size_t wanted = json_array_size(explanations) + count;
    fl_batch_row *rows = calloc(slice.count, sizeof *rows);
    json_t **notes = calloc(slice.count, sizeof(json_t *));
    fl_status status = rows && notes
                           ? explain_batch(pipeline, slice, context, explanations, rows, notes, err)
                           : fl_fail_memory(err);
    free(rows);
    free(notes);
    while (json_array_size(explanations) > wanted)
        json_array_remove(explanations, json_array_size(explanations) - 1);
    return status;
}
