#include "pipeline/dataset/listing/builder.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/storage/names.h"

static const struct {
    const char *text;
    bool is_fault;
} omission_kinds[FL_OMIT_KIND_COUNT] = {
    [FL_OMIT_HIDDEN] = {"hidden names left out"},
    [FL_OMIT_SYSTEM] = {"names left out as a file server's or an operating system's"},
    [FL_OMIT_NOT_IMAGE] = {"files left out as not images"},
    [FL_OMIT_OTHER_FORMAT] = {"images left out for a format that is not read"},
    [FL_OMIT_ARRAY] = {".npy files left out (with source.format set to tree, they are images if "
                       "there are no others)"},
    [FL_OMIT_UNMATCHED] = {"files left out for not matching the pattern"},
    [FL_OMIT_OTHER_CASE] = {"images left out for matching the pattern only in another letter case"},
    [FL_OMIT_LOOP] = {"links left out as loops"},
    [FL_OMIT_LOOSE] = {"images left out for lying beside the class folders", true},
    [FL_OMIT_REPLACED] = {"members left out for a later one of the same name", true},
    [FL_OMIT_EMPTY_CLASS] = {"empty classes, which keep their labels"},
    [FL_OMIT_TWIN_CLASS] = {"classes that differ from another only in case, width or spacing"},
    [FL_OMIT_BROKEN_LINK] = {"links and entries left out because they cannot be followed", true},
    [FL_OMIT_DOT_FOLDER] =
        {"images left out for lying under a dot folder (source.columns, such as [jpg], reads them)",
         true},
    [FL_OMIT_UNREADABLE] = {"links and special files left out (tar -h follows links)", true},
    [FL_OMIT_NO_LABEL] = {"images left out for lack of a label", true},
    [FL_OMIT_NO_IMAGE] = {"labels or masks left out for lack of an image", true},
    [FL_OMIT_NO_MASK] = {"images left out for lack of a mask", true},
    [FL_OMIT_MASK] = {"files taken for masks, by source.mask_suffix"},
    [FL_OMIT_MASK_FOLDER] = {"folders left out for being source.masks"},
    [FL_OMIT_PAIR_FOLDER] = {"folders left out for being a field's folder"},
    [FL_OMIT_OTHER_SUFFIX] = {"files left out for not ending in source.image_suffix"},
};

const char *fl_problem_text(fl_problem_kind kind)
{
    static const char *const texts[FL_PROBLEM_KIND_COUNT] = {
        [FL_PROBLEM_EMPTY_BOX] = "empty boxes",
        [FL_PROBLEM_OVERHANG] = "boxes that overhang their image",
        [FL_PROBLEM_MISSING_FILE] = "images without a file of annotations",
        [FL_PROBLEM_UNKNOWN_CLASS] = "objects left out for an unknown class",
        [FL_PROBLEM_BAD_OBJECT] = "objects left out as malformed",
        [FL_PROBLEM_BAD_MASK] = "polygons and run lengths left out as malformed",
        [FL_PROBLEM_BAD_IMAGE] = "images left out for their annotations",
        [FL_PROBLEM_NO_IMAGE] = "annotations left out for lack of their image",
    };
    return texts[kind];
}

const char *fl_builder_name(const fl_builder *builder, size_t index)
{
    assert(index < fl_builder_size(builder));
    return fl_column_builder_text(&builder->images, index);
}

fl_status fl_builder_add(fl_builder *builder, const char *name, int64_t label, fl_error *err)
{
    FL_TRY(fl_column_builder_add(&builder->images, name, err));
    return fl_buffer_append(&builder->labels, &label, sizeof label, err);
}

fl_status fl_builder_add_column(fl_builder *builder, const char *name, size_t length, int number,
                                fl_error *err)
{
    if (!(name = fl_arena_text(&builder->arena, name, length)))
        return fl_fail_memory(err);
    for (int i = 0; i < builder->field_count; i++)
        if (builder->fields[i].number == number && strcmp(builder->fields[i].name, name) == 0)
            return FL_OK;
    assert(builder->field_count < FL_MAX_FIELD_COLUMNS);
    builder->fields[builder->field_count++] =
        (fl_column_builder){.name = name, .is_inline = number > 0, .number = number};
    return FL_OK;
}

fl_status fl_builder_add_inline(fl_builder *builder, const char *name, fl_column_builder **column,
                                fl_error *err)
{
    if (builder->field_count == FL_COUNT(builder->fields))
        return fl_fail(err, FL_ERR_VALUE,
                       "with '%s', the columns are over the limit of %zu; declare fewer fields",
                       name, FL_COUNT(builder->fields));
    *column = &builder->fields[builder->field_count++];
    **column = (fl_column_builder){.name = name, .is_inline = true};
    return FL_OK;
}

int fl_builder_find_field(const fl_builder *builder, const char *name)
{
    for (int i = 0; i < builder->field_count; i++)
        if (strcmp(builder->fields[i].name, name) == 0)
            return i;
    return -1;
}

const char *fl_column_builder_text(const fl_column_builder *column, size_t row)
{
    const uint64_t *ends = (const uint64_t *)column->ends.data, start = row > 0 ? ends[row - 1] : 0;
    return start < ends[row] ? (const char *)column->texts.data + start : NULL;
}

fl_status fl_column_builder_add(fl_column_builder *column, const char *text, fl_error *err)
{
    return fl_column_builder_add_bytes(
        column, (fl_bytes){(const uint8_t *)text, text ? strlen(text) : 0}, err);
}

fl_status fl_column_builder_add_bytes(fl_column_builder *column, fl_bytes value, fl_error *err)
{
    if (value.data) {
        FL_TRY(fl_buffer_append(&column->texts, value.data, value.size, err));
        FL_TRY(fl_buffer_append(&column->texts, "", 1, err));
    }
    return fl_buffer_append(&column->ends, &(uint64_t){column->texts.size}, sizeof(uint64_t), err);
}

void fl_builder_omit(fl_builder *builder, fl_omission_kind kind, const char *name)
{
    if ((kind == FL_OMIT_HIDDEN || kind == FL_OMIT_DOT_FOLDER) && fl_name_is_system(name)) {
        kind = FL_OMIT_SYSTEM;
        builder->correction = "release 0.1.0 listed the folders that file servers and operating "
                              "systems add, such as @eaDir";
    }
    const char *format = kind == FL_OMIT_NOT_IMAGE ? fl_name_other_image_format(name) : NULL;
    if (format)
        kind = FL_OMIT_OTHER_FORMAT;
    if (kind == FL_OMIT_NOT_IMAGE && fl_name_is_array(name))
        kind = FL_OMIT_ARRAY;
    fl_omission *omission = &builder->omissions[kind];
    builder->met_tar |= fl_name_has_extension(name, "tar");
    builder->table_files +=
        fl_name_has_extension(name, "parquet") || fl_name_has_extension(name, "arrow");
    builder->met_coco |= strcmp(fl_name_base(name), FL_ROBOFLOW_FILE) == 0;
    builder->met_metadata |= fl_name_is_metadata(name);
    if (omission->count++ == 0 || strcmp(name, omission->example) < 0)
        snprintf(omission->example, sizeof omission->example, format ? "%s (%s)" : "%s", name,
                 format);
}

fl_status fl_builder_check_lost_class(const fl_builder *builder, const char *name, const char *why,
                                      fl_error *err)
{
    if (builder->opts->classes.count > 0)
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "'%s' may be a class folder, but it cannot be followed (%s), and without it the "
                   "later classes would get other labels; mend or remove it, or list the classes "
                   "in source.classes",
                   name, why);
}

const char *fl_omission_text(fl_omission_kind kind)
{
    return omission_kinds[kind].text;
}

void fl_builder_report(const fl_builder *builder, const fl_log *log)
{
    for (int kind = 0; kind < FL_OMIT_KIND_COUNT; kind++) {
        const fl_omission *omission = &builder->omissions[kind];
        if (omission->count > 0)
            fl_log_line(log, "%s: %s: %lld, %s %s", builder->opts->path, omission_kinds[kind].text,
                        (long long)omission->count, omission->count > 1 ? "such as" : "namely",
                        omission->example);
    }
}

/* The damaged shards, and the omissions that cost a sample. */
static int64_t count_faults(const fl_builder *builder)
{
    int64_t faults = builder->damaged_shards;
    for (int kind = 0; kind < FL_OMIT_KIND_COUNT; kind++)
        faults += omission_kinds[kind].is_fault ? builder->omissions[kind].count : 0;
    for (fl_problem_kind kind = 0; kind < FL_PROBLEM_KIND_COUNT; kind++)
        faults += fl_problem_is_fault(kind) ? builder->annotations.problems[kind].count : 0;
    return faults;
}

/* Files start from `root`, while members have their whole names. */
static fl_listing_column view_column(const fl_column_builder *column, const char *name,
                                     fl_column_role role, const char *root)
{
    bool has_members = column->extents.size > 0;
    fl_encoding reference = has_members ? FL_ENCODING_MEMBER : FL_ENCODING_FILE;
    /* An image's name starts from the root within shards too. */
    bool has_root = has_members ? role == FL_COLUMN_IMAGE : !column->is_inline;
    return (fl_listing_column){.name = name,
                               .role = role,
                               .encoding = column->is_inline ? FL_ENCODING_TEXT : reference,
                               .number = column->number,
                               .type = column->type,
                               .is_undeclared = column->is_undeclared,
                               .root = column->root ? column->root
                                       : has_root   ? root
                                                    : "",
                               .suffix = column->suffix,
                               .texts = fl_buffer_bytes(&column->texts),
                               .ends = fl_buffer_bytes(&column->ends),
                               .rows = fl_buffer_bytes(&column->extents)};
}

void fl_builder_view(const fl_builder *builder, fl_listing *view)
{
    const fl_source_opts *opts = builder->opts;
    bool has_reals = builder->label_width > 0;
    *view = (fl_listing){.size = (int64_t)fl_builder_size(builder),
                         .container_count = (int64_t)fl_builder_container_count(builder),
                         .containers = (fl_container *)builder->containers.data,
                         .covers_lengths = builder->covers_lengths,
                         .has_twin_shards = builder->has_twin_shards,
                         .classes = builder->classes,
                         .label_headings = builder->label_headings,
                         .largest_label = builder->classes.count - 1,
                         .faults = count_faults(builder),
                         .correction = builder->correction};
    for (int64_t i = 0; !has_reals && i < view->size; i++)
        view->largest_label = FL_MAX(view->largest_label, fl_builder_labels(builder)[i]);

    fl_listing_column *next = view->columns;
    *next++ = view_column(&builder->images, "image", FL_COLUMN_IMAGE, builder->root);
    *next++ = (fl_listing_column){
        .name = "label",
        .role = FL_COLUMN_LABEL,
        .encoding = has_reals ? FL_ENCODING_FLOAT32 : FL_ENCODING_INT64,
        .width = builder->label_width,
        .rows = fl_buffer_bytes(has_reals ? &builder->values : &builder->labels)};
    if (builder->masks.ends.size > 0)
        *next++ =
            view_column(&builder->masks, "mask", FL_COLUMN_MASK, fl_builder_mask_root(builder));
    else if (opts->masks)
        *next++ = (fl_listing_column){.name = "mask",
                                      .role = FL_COLUMN_MASK,
                                      .encoding = FL_ENCODING_DERIVED,
                                      .root = fl_builder_mask_root(builder),
                                      .suffix = opts->mask_suffix};
    for (int i = 0; i < builder->field_count; i++)
        *next++ = view_column(&builder->fields[i], builder->fields[i].name, FL_COLUMN_FIELD,
                              builder->root);
    if (builder->annotation_column.is_inline) {
        view->annotations = builder->annotations;
        view->annotations.column = (int)(next - view->columns);
        *next++ =
            view_column(&builder->annotation_column, "(annotation)", FL_COLUMN_ANNOTATION, "");
    }
    view->column_count = (int)(next - view->columns);
}

void fl_column_builder_free(fl_column_builder *column)
{
    fl_buffer_free(&column->texts);
    fl_buffer_free(&column->ends);
    fl_buffer_free(&column->extents);
}

void fl_builder_free(fl_builder *builder)
{
    fl_column_builder_free(&builder->images);
    fl_column_builder_free(&builder->masks);
    for (int i = 0; i < builder->field_count; i++)
        fl_column_builder_free(&builder->fields[i]);
    fl_column_builder_free(&builder->annotation_column);
    fl_buffer_free(&builder->labels);
    fl_buffer_free(&builder->values);
    fl_buffer_free(&builder->containers);
    fl_arena_free(&builder->arena);
}
