#include "pipeline/recipe/schema.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/recipe/declared_fields.h"
#include "pipeline/recipe/pair_fields.h"
#include "pipeline/support/text.h"
#include "stages/objects/object_fields.h"

/* How many samples are tried for a value that shows a field's width. */
enum { MAX_INLINE_TRIES = 100000, MAX_READ_TRIES = 256 };

static const char *const built_in_names[] = {
    "images",       "labels",         "indices",   "valid",      "masks", "paths",
    "source_sizes", "matrices",       "sizes",     "pixel_mask", "boxes", "box_labels",
    "keypoints",    "instance_masks", "image_ids", NULL,
};
_Static_assert(FL_MAX_DECLARED_FIELDS + FL_COUNT(built_in_names) - 1 <= FL_MAX_FIELDS,
               "a schema has room for every field");

bool fl_is_built_in_field(const char *name)
{
    return fl_text_find(name, built_in_names) >= 0;
}

fl_status fl_field_add_location(const fl_field *field, const fl_dataset *dataset, int64_t index,
                                fl_error *err)
{
    if (field->column == FL_NO_COLUMN)
        return err->status;
    fl_column column = fl_dataset_column(dataset, field->column);
    char location[PATH_MAX] = "";
    if (column.is_reference && fl_dataset_lists_value(dataset, field->column, index))
        fl_dataset_locate(dataset, field->column, index, location, sizeof location);
    else if (!column.is_reference &&
             field->type->chooses_text) /* the file that has to be saved anew */
        snprintf(location, sizeof location, "%s", fl_dataset_name(dataset));
    if (!field->is_declared && !field->is_on_request)
        return fl_error_context(err, "its %s%s%s", column.name, *location ? " " : "", location);
    return fl_error_context(err, "its field '%s'%s%s", field->name, *location ? " from " : "",
                            location);
}

/* `buffers` are for the stored value and for fl_field_find_value. `is_found` stays false for a
 * sample that has no value. */
static fl_status try_to_infer(fl_field *field, const fl_dataset *dataset, int64_t index,
                              fl_buffer buffers[2], bool *is_found, fl_error *err)
{
    bool is_file = fl_dataset_column(dataset, field->column).is_reference, is_present = false;
    fl_bytes stored = {0}, value;
    if (is_file)
        FL_TRY(fl_dataset_read_value(dataset, field->column, index, buffers, &is_present, err));
    if (!is_file || is_present)
        stored =
            is_file ? fl_buffer_value(buffers) : fl_dataset_value(dataset, field->column, index);
    fl_status status = fl_field_find_value(field, stored, is_file, &buffers[1], &value, err);
    if (status == FL_ERR_MEMORY)
        return status;
    *is_found = status == FL_OK && value.data != field->missing.data;
    return *is_found && field->type->infer ? field->type->infer(field, value, err) : FL_OK;
}

/* Looks for the field's first value that parses, which gives the width unless `missing` is a list.
 * If there are values but none parses, the declared type is wrong. A storage error is never
 * skipped, because the width would then depend on which reads happened to fail. */
static fl_status find_first_value(fl_field *field, const fl_dataset *dataset, const fl_log *log,
                                  fl_error *err)
{
    if (field->missing.data && field->type->infer)
        FL_TRY(field->type->infer(field, field->missing, err));
    int given_width = field->width;
    bool is_file = fl_dataset_column(dataset, field->column).is_reference;
    int64_t tries = FL_MIN(fl_dataset_size(dataset), is_file ? MAX_READ_TRIES : MAX_INLINE_TRIES);
    fl_buffer buffers[2] = {{0}};
    fl_error first_fault = {FL_OK};
    fl_status status = FL_OK;
    bool is_known = false;
    for (int64_t index = 0; index < tries && !is_known && status == FL_OK; index++) {
        bool is_found = false;
        status = try_to_infer(field, dataset, index, buffers, &is_found, err);
        is_known = is_found && status == FL_OK;
        if (status == FL_OK)
            continue;
        char path[PATH_MAX];
        fl_field_add_location(field, dataset, index, err);
        fl_error_context(err, "%s", fl_dataset_path(dataset, index, path, sizeof path));
        if (is_found && first_fault.status == FL_OK)
            first_fault = *err;
        if (status == FL_ERR_BAD_SAMPLE || status == FL_ERR_MISSING)
            status = FL_OK;
    }
    fl_buffer_free(&buffers[0]);
    fl_buffer_free(&buffers[1]);
    if (given_width > 0)
        field->width = given_width;
    if (status != FL_OK || is_known)
        return status;
    if (first_fault.status != FL_OK)
        return fl_fail(err, FL_ERR_VALUE, "%s", first_fault.message);
    /* A rare key is possible, but with a misspelt one every row would quietly get `missing`. */
    if (field->key)
        fl_log_line(log,
                    "field '%s': none of the first %lld samples has a value under the key '%s'",
                    field->name, (long long)tries, field->key);
    return FL_OK;
}

static fl_field *add_field(fl_schema *schema, const char *name, const fl_field_type *type,
                           int column)
{
    fl_field *field = &schema->fields[schema->count++];
    *field = (fl_field){.name = name, .type = type, .column = column, .dtype = type->dtype};
    return field;
}

/* The default fields are those of release 0.1.0, in its order. */
static void add_built_in_fields(const fl_recipe *recipe, const fl_dataset *dataset,
                                fl_schema *schema)
{
    add_field(schema, "images", &fl_field_image, fl_dataset_find_column(dataset, FL_COLUMN_IMAGE));
    int column = fl_dataset_find_column(dataset, FL_COLUMN_LABEL);
    fl_field *labels = add_field(schema, "labels", &fl_field_label, column);
    labels->dtype = fl_dataset_column(dataset, column).format.dtype;
    labels->width = fl_dataset_column(dataset, column).format.columns;
    if (fl_dataset_class_count(dataset, &labels->classes, &(fl_error){0}) != FL_OK)
        labels->classes = INT64_MAX; /* which only a stage that needs classes refuses */
    add_field(schema, "indices", &fl_field_index, FL_NO_COLUMN);
    add_field(schema, "valid", &fl_field_valid, FL_NO_COLUMN);
    if ((column = fl_dataset_find_column(dataset, FL_COLUMN_MASK)) != FL_NO_COLUMN) {
        fl_field *masks = add_field(schema, "masks", &fl_field_mask, column);
        fl_mask_field_init(masks, (fl_mask_rule){recipe->mask_labels, recipe->mask_threshold},
                           recipe->mask_fill);
        masks->keeps_size = recipe->keep_mask_size;
    }
    for (int i = 0; i < schema->count; i++)
        schema->fields[i].is_default = true;
    add_field(schema, "paths", &fl_field_path, FL_NO_COLUMN);
    add_field(schema, "source_sizes", &fl_field_source_size, FL_NO_COLUMN);
    add_field(schema, "matrices", &fl_field_matrix, FL_NO_COLUMN);
    add_field(schema, "sizes", &fl_field_size, FL_NO_COLUMN);
    add_field(schema, "pixel_mask", &fl_field_pixel_mask, FL_NO_COLUMN);
}

static fl_field *add_object_field(fl_schema *schema, const char *name, const fl_field_type *type,
                                  const fl_annotations *annotations)
{
    fl_field *field = add_field(schema, name, type, annotations->column);
    field->annotations = &annotations->format;
    return field;
}

static void add_object_fields(const fl_annotations *annotations, fl_schema *schema)
{
    const fl_annotation_format *format = &annotations->format;
    add_object_field(schema, "boxes", &fl_field_boxes, annotations)->is_default = true;
    add_object_field(schema, "box_labels", &fl_field_box_labels, annotations)->is_default = true;
    if (format->keypoint_count > 0)
        add_object_field(schema, "keypoints", &fl_field_keypoints, annotations);
    if (format->has_masks)
        add_object_field(schema, "instance_masks", &fl_field_instance_masks, annotations);
    add_object_field(schema, "image_ids",
                     format->has_text_ids ? &fl_field_image_text_id : &fl_field_image_id,
                     annotations);
}

static fl_status check_annotations(const fl_recipe *recipe, const fl_annotations *annotations,
                                   fl_error *err)
{
    const fl_annotation_format *format = annotations ? &annotations->format : NULL;
    for (const fl_stage *stage = recipe->stages; stage < recipe->stages + recipe->stage_count;
         stage++)
        for (const fl_phase *phase = stage->phases; phase; phase = phase->next)
            if (stage->def->check_annotations && phase->p > 0 &&
                stage->def->check_annotations(phase->opts, format, err) != FL_OK)
                return fl_error_context(err, "%s", fl_stage_label(stage));
    return FL_OK;
}

static bool is_free(const fl_schema *schema, const char *name)
{
    for (int i = 0; i < schema->count; i++)
        if (strcmp(schema->fields[i].name, name) == 0)
            return false;
    return *name && strlen(name) < FL_MAX_FIELD_NAME && !fl_is_built_in_field(name);
}

/* A null is NaN among reals, and empty among texts. Integers have nothing to stand for it. */
static fl_status add_table_columns(const fl_dataset *dataset, fl_schema *schema, fl_error *err)
{
    for (int i = 0; i < fl_dataset_column_count(dataset) && schema->count < FL_MAX_FIELDS; i++) {
        fl_column column = fl_dataset_column(dataset, i);
        int number = column.type ? fl_text_find(column.type, fl_declarable_field_type_names) : -1;
        if (number < 0 || !is_free(schema, column.name))
            continue;
        const fl_field_type *type = fl_declarable_field_types[number];
        const char *missing = type->is_ragged ? "" : type->dtype == FL_FLOAT32 ? "nan" : NULL;
        fl_field *field = add_field(schema, column.name, type, i);
        field->is_on_request = true;
        field->missing = (fl_bytes){(const uint8_t *)missing, missing ? strlen(missing) : 0};
        if (type->infer && find_first_value(field, dataset, &(fl_log){0}, err) == FL_ERR_MEMORY)
            return FL_ERR_MEMORY;
    }
    return FL_OK;
}

/* Only what is attached to a plan follows a partner into the row. A label or a mask would describe
 * just a part of the image. */
static fl_status check_partners(const fl_recipe *recipe, const fl_schema *schema, fl_error *err)
{
    const fl_stage *stage = recipe->stages;
    while (stage->def->partners == 0)
        stage++;
    bool has_objects = false;
    for (int i = FL_MAIN_IMAGE + 1; i < schema->count; i++) {
        has_objects |= schema->fields[i].type->attach != NULL;
        if (fl_field_is_raster(&schema->fields[i]))
            return fl_fail(err, FL_ERR_VALUE,
                           "%s joins images and their objects, but cannot join their '%s'",
                           stage->def->name, schema->fields[i].name);
    }
    const fl_field *labels = &schema->fields[fl_schema_find(schema, &fl_field_label)];
    if (!has_objects && (labels->classes > 0 || labels->width > 0))
        return fl_fail(err, FL_ERR_VALUE,
                       "%s joins images and their objects, but this dataset has a label for each "
                       "whole image; to mix those, use the stage 'mix'",
                       stage->def->name);
    return FL_OK;
}

fl_status fl_schema_build(const fl_recipe *recipe, const fl_dataset *dataset, const fl_log *log,
                          fl_schema *schema, fl_error *err)
{
    schema->count = 0;
    add_built_in_fields(recipe, dataset, schema);
    const fl_annotations *annotations = fl_dataset_annotations(dataset);
    FL_TRY(check_annotations(recipe, annotations, err));
    if (annotations)
        add_object_fields(annotations, schema);
    for (int i = 0; i < recipe->source.field_count; i++) {
        fl_field *field = &schema->fields[schema->count++];
        fl_field_source source = fl_dataset_field_source(dataset, i);
        *field = fl_declared_field(&recipe->source.fields[i]);
        field->column = source.column;
        field->key = source.key;
        if (recipe->source.fields[i].is_pair)
            FL_TRY(fl_pair_field_open(recipe, &recipe->source.fields[i], dataset, log, field, err));
        else if (field->type->infer || field->key)
            FL_TRY(find_first_value(field, dataset, log, err));
    }
    FL_TRY(add_table_columns(dataset, schema, err));
    /* This name was never reserved, so a user's field keeps it. */
    if (annotations && schema->count < FL_MAX_FIELDS && is_free(schema, "crowds"))
        add_object_field(schema, "crowds", &fl_field_crowds, annotations);
    for (const fl_stage *stage = recipe->stages; stage < recipe->stages + recipe->stage_count;
         stage++)
        if (stage->def->batch.adapt_schema)
            FL_TRY(stage->def->batch.adapt_schema(stage->phases->opts, schema, err));
    return recipe->inputs > 1 ? check_partners(recipe, schema, err) : FL_OK;
}

fl_field_set fl_schema_default_fields(const fl_schema *schema)
{
    fl_field_set set = 0;
    for (int i = 0; i < schema->count; i++)
        set |= (fl_field_set)schema->fields[i].is_default << i;
    return set;
}

fl_status fl_schema_select(const fl_schema *schema, fl_texts names, fl_field_set *set,
                           fl_error *err)
{
    const char *known[FL_MAX_FIELDS + 1] = {0};
    for (int i = 0; i < schema->count; i++)
        known[i] = schema->fields[i].name;
    *set = names.count == 0 ? fl_schema_default_fields(schema) : 0;
    for (int i = 0; i < names.count; i++) {
        int field = fl_text_find(names.at[i], known);
        if (field < 0) {
            fl_fail(err, FL_ERR_VALUE, "there is no field '%s'", names.at[i]);
            return fl_text_suggest(err, names.at[i], known);
        }
        *set |= (fl_field_set)1 << field;
    }
    return FL_OK;
}
