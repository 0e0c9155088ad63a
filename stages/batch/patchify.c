/* Delivers the main image as patches, and adds the fields that describe them. The stage only says
 * so in the format: the executors cut each image as they write it to the batch. */
#include <inttypes.h>
#include <string.h>

#include "stages/stage.h"

typedef struct {
    int size, merge, frames, pad_to;
    fl_patch_format patches;
    int channels;
} patchify_opts;

static const fl_option options[] = {
    FL_OPT(patchify_opts, size, INT, .def = "16", .min = 1, .max = 512,
           .help = "the side of a patch, in pixels"),
    FL_OPT(patchify_opts, merge, INT, .def = "1", .min = 1, .max = 16,
           .help = "order the patches in square blocks, with this many patches along each side"),
    FL_OPT(patchify_opts, frames, INT, .def = "1", .min = 1, .max = 16,
           .help = "the number of times to repeat each patch's pixels, for a model that treats an "
                   "image as a video"),
    FL_OPT(patchify_opts, pad_to, INT, .min = 1, .max = 1 << 20,
           .help = "pad each image to this many patches, with zeros; by default, the patches of "
                   "all images are concatenated"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    patchify_opts *o = opts;
    if (fl_padding_is_on(&format->padding))
        return fl_fail(err, FL_ERR_VALUE,
                       "each image is cut at its own size, so remove pad_to and pad_multiple "
                       "from 'batch'; this stage's own pad_to pads the patches");
    if (o->pad_to > 0 && o->pad_to < o->merge * o->merge)
        return fl_fail(err, FL_ERR_VALUE, "pad_to is %d, but one block has %d patches", o->pad_to,
                       o->merge * o->merge);
    if (format->coordinates == FL_IN_PADDED_SHARES)
        return fl_fail(err, FL_ERR_VALUE,
                       "patches have no padded size, so use `coordinates: shares` in 'batch'");
    o->patches = format->patches =
        (fl_patch_format){{o->size, o->merge, o->frames, format->pack.layout}, o->pad_to};
    o->channels = format->decode->channels;
    /* The images may differ in size, so masks and the like need padding. */
    format->padding.to_largest = true;
    return FL_OK;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const patchify_opts *o = opts;
    const fl_patchify *patchify = &o->patches.patchify;
    fl_size size = fl_plan_size(d->plan);
    if (!fl_patchify_fits(patchify, size))
        return fl_fail(err, FL_ERR_VALUE,
                       "the image is %s, but both sides must be multiples of %d; `smart_resize: "
                       "{factor: %d}` would make them so",
                       fl_size_describe(size).text, o->size * o->merge, o->size * o->merge);
    int64_t count = fl_patchify_count(patchify, size);
    if (o->pad_to > 0 && count > o->pad_to)
        return fl_fail(err, FL_ERR_VALUE,
                       "the image is %s, which makes %" PRId64 " patches, but pad_to is %d",
                       fl_size_describe(size).text, count, o->pad_to);
    fl_size grid = fl_patchify_grid(patchify, size);
    fl_note(d, "{s:i, s:i}", "rows", grid.height, "columns", grid.width);
    return FL_OK;
}

/* For concatenated patches this assumes that every row has the shape's size. */
static fl_status reshape(const void *opts, fl_shape *shape, fl_error *err)
{
    (void)err;
    const patchify_opts *o = opts;
    int64_t rows = shape->dims[0], length = fl_patchify_length(&o->patches.patchify, o->channels);
    const int64_t *sides = shape->dims + (o->patches.patchify.layout == FL_NCHW ? 2 : 1);
    int64_t patches = rows * (sides[0] / o->size) * (sides[1] / o->size);
    *shape =
        o->pad_to > 0 ? (fl_shape){3, {rows, o->pad_to, length}} : (fl_shape){2, {patches, length}};
    return FL_OK;
}

/* The fields */

/* The row of each field for an image of that size. The grid's width says whether it has frames. */
static void write_grid(const fl_field *field, fl_size size, void *row)
{
    fl_size grid = fl_patchify_grid(&field->patches->patchify, size);
    const int64_t thw[] = {1, grid.height, grid.width};
    memcpy(row, thw + FL_COUNT(thw) - field->width, field->width * sizeof *thw);
}

static void write_mask(const fl_field *field, fl_size size, void *row)
{
    int64_t count = fl_patchify_count(&field->patches->patchify, size);
    for (int i = 0; i < field->width; i++)
        ((int32_t *)row)[i] = i < count;
}

static void write_row(const fl_field *field, fl_size size, void *row)
{
    (field->dtype == FL_INT32 ? write_mask : write_grid)(field, size, row);
}

static fl_status read_row(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                          fl_error *err)
{
    size_t start = row->size;
    static const int64_t zero;
    for (int i = 0; i < field->width; i++)
        FL_TRY(fl_buffer_append(row, &zero, fl_dtype_size(field->dtype), err));
    write_row(field, fl_plan_size(input->plan), row->data + start);
    return FL_OK;
}

static void blank_row(const fl_field *field, void *row, size_t bytes)
{
    (void)bytes;
    write_row(field, fl_blank_patches_size(field->patches), row);
}

static const fl_field_type grid_type = {
    .name = "int64", .dtype = FL_INT64, .per_view = true, .read = read_row, .blank = blank_row};
static const fl_field_type mask_type = {
    .name = "int32", .dtype = FL_INT32, .per_view = true, .read = read_row, .blank = blank_row};

/* Like any built-in field, it comes before a table's undeclared column of the same name, and before
 * the last such column if the schema is full. */
static fl_status add_field(const patchify_opts *o, const char *name, const fl_field_type *type,
                           int width, fl_schema *schema, fl_error *err)
{
    int at = 0;
    while (at < schema->count && strcmp(schema->fields[at].name, name) != 0)
        at++;
    if (at < schema->count && !schema->fields[at].is_on_request)
        return fl_fail(err, FL_ERR_VALUE,
                       "patchify adds the field '%s', so give that of source.fields another name, "
                       "and say `from: %s`",
                       name, name);
    if (at == FL_MAX_FIELDS)
        while (!schema->fields[--at].is_on_request)
            assert(at > 0); /* the declared and the built-in fields leave room */
    schema->count = FL_MAX(schema->count, at + 1);
    schema->fields[at] = (fl_field){.name = name,
                                    .type = type,
                                    .column = -1,
                                    .dtype = type->dtype,
                                    .width = width,
                                    .patches = &o->patches};
    return FL_OK;
}

static fl_status adapt_schema(const void *opts, fl_schema *schema, fl_error *err)
{
    const patchify_opts *o = opts;
    FL_TRY(add_field(o, "patch_grid", &grid_type, 2, schema, err));
    FL_TRY(add_field(o, "patch_grid_thw", &grid_type, 3, schema, err));
    return o->pad_to > 0 ? add_field(o, "patch_mask", &mask_type, o->pad_to, schema, err) : FL_OK;
}

const fl_stage_def fl_stage_patchify = {
    .name = "patchify",
    .help = "Cut each image into flattened patches, for a vision transformer. A patch's values are "
            "in the order of `batch`'s layout. It adds the fields `patch_grid`, `patch_grid_thw` "
            "and, with `pad_to`, `patch_mask`.",
    .role = FL_ROLE_RESHAPE,
    .options = options,
    .opts_size = sizeof(patchify_opts),
    .prepare = prepare,
    .draw = draw,
    .batch = {.is_exclusive = true, .adapt_schema = adapt_schema, .reshape = reshape},
};
