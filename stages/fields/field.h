/* A sample is a record of typed fields, and a schema lists them.
 *
 * The engine loops over the schema and knows no field by name. All that is particular to a kind of
 * value is in its type, a table of functions in a file of its own. There are two kinds of type:
 *
 *   - A raster type, such as a mask, has pixels. It follows the plan of the main image, and the
 *     engine decodes its file and runs its ops.
 *   - A value type turns what its column holds, or what is known of the sample, into a row's bytes.
 *
 * Whether a sample is bad must not depend on what a client asks for. So the engine reads every
 * field that can be bad, and leaves out only the rendering and the sending of those that nobody
 * wants. */
#pragma once

#include <jansson.h>

#include "stages/decode/orientation.h"
#include "stages/format.h"
#include "stages/objects/annotation.h"
#include "stages/plan/plan.h"
#include "stages/random/rng.h"

enum {
    FL_MAX_FIELDS = 64,
    FL_MAX_FIELD_NAME = 64,    /* with its terminator */
    FL_MAX_RASTER_FIELDS = 34, /* the main image, its mask and the declared ones */
    FL_MAX_FIELD_WIDTH = 1 << 24,
};

typedef struct fl_field_type fl_field_type;

/* Which of a sample's several texts a row gets. */
typedef enum { FL_CHOOSE_RANDOM, FL_CHOOSE_FIRST, FL_CHOOSE_ALL } fl_text_choice;

/* One entry of a schema. It does not change once the pipeline is open. */
typedef struct {
    const char *name;
    const fl_field_type *type;
    bool is_default;    /* a request that names no field gets it */
    bool is_declared;   /* by the recipe, so that a wrong value makes a bad sample */
    bool is_on_request; /* a table's undeclared column: a wrong value fails the batch that wants it
                         */

    /* Where its values come from. */
    int column;       /* of the dataset, or -1 */
    const char *key;  /* NULL, or the dotted path of the value within the column's JSON */
    fl_bytes missing; /* stands in for an absent or empty value, unless its data is NULL */

    /* A value type's row: one element for a width of 0, or else that many. */
    fl_dtype dtype;
    int width;

    /* A label's. */
    int64_t classes; /* that its integers range over */
    bool one_hot;    /* the column has integers, and a row has a probability for each class */

    /* A text's. */
    fl_text_choice choose;
    bool has_lines; /* each line of a value is a text of its own */
    double drop;    /* the probability of an empty row */

    /* A raster field's. */
    int fill;        /* where there is no image */
    bool keeps_size; /* it is delivered as it is stored, untouched by the stages */

    /* A declared image's or mask's. */
    fl_pairing pairing;    /* its scale is 0 for any other field; any mask has its dtype */
    int missing_level;     /* of every pixel, where `missing` stands in */
    fl_decode_opts decode; /* an image's */
    fl_pack pack;          /* likewise */

    /* A mask's. */
    fl_mask_rule rule;

    /* Of a field that describes objects. */
    const fl_annotation_format *annotations;

    /* Of a field that describes the main image's patches. */
    const fl_patch_format *patches;
} fl_field;

/* The first field is the main image, for which the stages draw. */
enum { FL_MAIN_IMAGE };

typedef struct {
    int count;
    fl_field fields[FL_MAX_FIELDS];
} fl_schema;

/* A bit for each field of a schema, by its position. */
typedef uint64_t fl_field_set;

static inline bool fl_field_set_has(fl_field_set set, int field)
{
    return set >> field & 1;
}

/* What a type may know of one row. */
typedef struct {
    fl_bytes value;         /* of the field's column, after `key` and `missing` */
    fl_sparse_file *sparse; /* NULL, or a raster's file of which `value` is only the start */
    int64_t index;          /* of the sample, or -1 for padding */
    json_t *notes;          /* NULL, or an object for what `explain` says of the value */

    /* For a type that describes the position. */
    bool valid;
    const char *path; /* only if the type needs it; empty for padding */

    /* For any other. */
    const fl_format *format;
    fl_draw_key key;            /* of the row, for a type that draws */
    fl_orientation orientation; /* for `attach`: the main image's EXIF, applied or not */
    const fl_plan *plan;        /* of the main image in this view, as the stages drew it */
} fl_field_input;

struct fl_field_type {
    const char *name;        /* in recipes and in the handshake */
    fl_dtype dtype;          /* that a value type's field starts with */
    bool per_view;           /* a recipe with views gives a tensor for each */
    bool is_ragged;          /* rows differ in length, and travel as items with offsets */
    bool is_binary;          /* a file's bytes are not text, so none of them is trimmed */
    bool may_be_empty;       /* an empty value is a value */
    bool describes_position; /* it is read once the batch is complete, also for blank rows */
    bool needs_path;
    bool chooses_text;          /* among several, so it is given lists as text_list.h has them */
    const char *const *options; /* of `source.fields` that only some types take; ends in NULL */

    /* Optional, when the pipeline opens: sets `width` from the first sound value. */
    fl_status (*infer)(fl_field *field, fl_bytes value, fl_error *err);

    /* The dtype and shape of `count` rows, or of that many items of a ragged type. Without it they
     * follow from `dtype` and `width`, and items are bytes. `size` is the padded size of a raster
     * field, or else of the main image. */
    fl_shape (*shape)(const fl_field *field, const fl_format *format, int64_t count, fl_size size,
                      fl_dtype *dtype);

    /* Optional: adds the value to a plan that has just been started, so that the stages can see and
     * move it. This happens for each view and each partner, whatever the request. */
    fl_status (*attach)(const fl_field *field, const fl_field_input *input, fl_plan *plan,
                        fl_error *err);

    /* A value type: appends the row's bytes. A value that it cannot use is FL_ERR_BAD_SAMPLE. */
    fl_status (*read)(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                      fl_error *err);

    /* Optional, for a type whose `read` gives a compact form: writes the row, or its items, from
     * that form. Only now is the main image's padded size known. A ragged type's form is aligned to
     * 8 bytes, and an empty one is not expanded. */
    void (*expand)(const fl_field *field, const fl_format *format, fl_bytes compact, fl_size padded,
                   void *row);
    /* For a ragged type with a `shape`: how many items that form, which is not empty, has. */
    int64_t (*count_items)(const fl_field *field, fl_bytes compact);

    /* A raster type other than the main image's: starts `own` from the main image's plan.
     * `dtype` is that of `pairing`, unless the probe has found a mask that needs a wider one. */
    fl_status (*follow)(const fl_field *field, const fl_plan *image, fl_dtype dtype, fl_plan *own,
                        fl_error *err);
    /* Reads the header of its file, and fills `opts`, which the decoder goes on using. */
    fl_status (*probe)(const fl_field *field, const fl_field_input *input, fl_decoder *decoder,
                       fl_decode_opts *opts, fl_error *err);
    /* Writes the pixels that its plan ends with. */
    void (*write)(const fl_field *field, const fl_kernels *kernels, const fl_patch *pixels,
                  fl_size padded, void *row);

    /* Optional: writes the row of padding or of a bad sample, which is otherwise zeros or empty. */
    void (*blank)(const fl_field *field, void *row, size_t bytes);
};

/* The types that `source.fields` may name, and their names. Both end in NULL. */
extern const fl_field_type *const fl_declarable_field_types[];
extern const char *const fl_declarable_field_type_names[];

/* The declared types image and mask; see pair.h. */
extern const fl_field_type fl_field_paired_image, fl_field_paired_mask;

/* The types of the built-in fields. */
extern const fl_field_type fl_field_image, fl_field_mask, fl_field_label, fl_field_index,
    fl_field_valid, fl_field_path, fl_field_source_size, fl_field_size, fl_field_matrix,
    fl_field_pixel_mask;

static inline bool fl_field_is_raster(const fl_field *field)
{
    return !field->type->read;
}

/* Gives a mask its rule and its fill, and the narrowest dtype that holds the labels of both. */
void fl_mask_field_init(fl_field *field, fl_mask_rule rule, int fill);

/* How many times as large as the main image a raster field is. */
static inline int fl_field_scale(const fl_field *field)
{
    return FL_MAX(field->pairing.scale, 1);
}

/* How many tensors of `count` rows the field has, or for a ragged one how many pairs. */
static inline int fl_field_views(const fl_field *field, const fl_format *format)
{
    return field->type->per_view ? FL_MAX(format->views, 1) : 1;
}

/* Of `count` rows, or of that many items if the field is ragged. */
fl_shape fl_field_shape(const fl_field *field, const fl_format *format, int64_t count, fl_size size,
                        fl_dtype *dtype);

/* What a buffer holds, as a value that is present even if it is empty. */
static inline fl_bytes fl_buffer_value(const fl_buffer *buffer)
{
    return (fl_bytes){buffer->data ? buffer->data : (const uint8_t *)"", buffer->size};
}

/* Applies `key` and `missing` to what the field's column holds, whose data is NULL if it is absent.
 * `is_file` says that this is a whole file, as opposed to a table's cell. The result may lie in
 * `scratch`. A value that is still absent, or wrongly empty, is FL_ERR_BAD_SAMPLE. */
fl_status fl_field_find_value(const fl_field *field, fl_bytes stored, bool is_file,
                              fl_buffer *scratch, fl_bytes *value, fl_error *err);

/* The first step of that, which knows no type and no `missing`, so that the value may be absent.
 * `key` may be NULL. A text file loses its byte-order mark and its last line end, and an array of
 * strings under the key becomes a list of texts. */
fl_status fl_stored_value_extract(fl_bytes stored, const char *key, bool is_text_file,
                                  fl_buffer *scratch, fl_bytes *value, fl_error *err);

/* The position of the first field of that type, or -1. */
int fl_schema_find(const fl_schema *schema, const fl_field_type *type);
