#include "pipeline/recipe/declared_fields.h"

#include <float.h>
#include <string.h>

#include "pipeline/recipe/load.h"
#include "pipeline/recipe/schema.h"
#include "pipeline/recipe/section.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"

static const char *const choice_names[] = {
    [FL_CHOOSE_RANDOM] = "random", [FL_CHOOSE_FIRST] = "first", [FL_CHOOSE_ALL] = "all", NULL};

static const char *const dtype_names[] = {"uint8",   "uint16",   "float32",
                                          "float16", "bfloat16", NULL};

/* The options that every type takes. */
static const char *const common_options[] = {"from", "type", "missing", NULL};

const fl_option fl_field_options[] = {
    FL_OPT(fl_field_opts, from, TEXT,
           .help = "where the value is stored: a column, a shard member's extension, or the suffix "
                   "of a file beside the image, optionally followed by a JSON key; by default, the "
                   "field's name"),
    FL_OPT(fl_field_opts, type, ENUM, .required = true, .names = fl_declarable_field_type_names,
           .help = "the field's type in the batch"),
    FL_OPT(fl_field_opts, missing, TEXTS,
           .help = "the value to use if a sample's value is absent or empty; without it, such a "
                   "sample is bad"),
    FL_OPT(fl_field_opts, choose, ENUM, .def = "random", .names = choice_names,
           .help = "which text to use if a sample has several: one at random, the first, or all of "
                   "them as a JSON list"),
    FL_OPT(fl_field_opts, lines, BOOL, .def = "false",
           .help = "treat each line that is not blank as a separate text"),
    FL_OPT(fl_field_opts, drop, REAL, .def = "0", .max = 1,
           .help = "the probability of replacing the text with an empty string, for "
                   "classifier-free guidance"),
    FL_OPT(fl_field_opts, folder, PATH, .no_fingerprint = true,
           .help = "the folder of the paired images or masks, which has the same structure as the "
                   "image folder; with `from`, the folder that the column's paths are relative to"),
    FL_OPT(fl_field_opts, suffix, TEXT,
           .help = "the text that replaces the main image's extension, or source.image_suffix, in "
                   "the paired file's name; if it has no extension, any image extension matches"),
    FL_OPT(fl_field_opts, scale, INT, .min = 1, .max = FL_MAX_PAIR_SCALE,
           .help = "how many times as wide and as high as the main image the paired image is; by "
                   "default, the most common scale among the first five samples"),
    FL_OPT(fl_field_opts, fill, FILL, .min = -FLT_MAX, .max = FLT_MAX, .max_count = 1,
           .help = "the paired image's value in padding and outside a warp; by default, the "
                   "stage's fill if the field has the main image's format, 0 for other images, and "
                   "mask_fill for a mask"),
    FL_OPT(fl_field_opts, channels, CHANNELS, .min = 1, .max = FL_MAX_CHANNELS,
           .help = "the paired image's channels, as in decode; by default, the main image's"),
    FL_OPT(fl_field_opts, range, REALS, .min = -FLT_MAX, .max = FLT_MAX, .max_count = 2,
           .help = "the paired image's range, as in decode; by default, the main image's, unless "
                   "the field sets nearest, other channels, or dtype uint16 or float32"),
    FL_OPT(fl_field_opts, nodata, REALS, .min = -DBL_MAX, .max = DBL_MAX, .max_count = 1,
           .help = "the paired image's nodata value, as in decode; it is inherited like range"),
    FL_OPT(fl_field_opts, nearest, BOOL, .def = "false",
           .help =
               "always use nearest-neighbor interpolation, as for a depth map or a map of classes"),
    FL_OPT(fl_field_opts, mean, REALS, .min = -1e9, .max = 1e9,
           .help = "the paired image's own mean, used instead of the normalize stage's; it is 0 if "
                   "you set only std"),
    FL_OPT(fl_field_opts, std, REALS, .min = 0.000001, .max = 1e9,
           .help = "the paired image's own standard deviation, as in normalize; it is 1 if you set "
                   "only mean"),
    FL_OPT(fl_field_opts, dtype, DTYPE, .names = dtype_names,
           .help = "the paired image's own dtype; uint8 is never normalized, and uint16 and "
                   "float32 keep the stored values, as a depth map needs"),
    FL_OPT(
        fl_field_opts, mask_labels, TABLE,
        .help =
            "this mask's own mask_labels; it replaces the recipe's mask_labels and mask_threshold"),
    FL_OPT(fl_field_opts, mask_threshold, INT, .min = 1, .max = FL_MAX_MASK_VALUE,
           .help = "this mask's own mask_threshold; it replaces the recipe's mask_labels and "
                   "mask_threshold"),
    {0},
};

static fl_status check_name(const fl_node *map, const fl_node *entry, fl_error *err)
{
    const char *name = entry->key;
    if (fl_is_built_in_field(name))
        return fl_fail_at(
            err, entry->key_place,
            "'%s' is the name of a built-in field; choose another, and say `from: %s`", name, name);
    if (!*name || strlen(name) >= FL_MAX_FIELD_NAME || strchr(name, '.'))
        return fl_fail_at(err, entry->key_place,
                          "a field's name has 1 to %d bytes and no dot, unlike '%s'; `from` says "
                          "where its values lie",
                          FL_MAX_FIELD_NAME - 1, name);
    if (fl_node_find(map, name) != entry)
        return fl_fail_at(err, entry->key_place, "'%s' is given twice", name);
    return FL_OK;
}

/* A list becomes one text in brackets, as a cell would hold it. */
static fl_status join_missing(fl_field_opts *opts, fl_arena *arena, fl_error *err)
{
    const char *items = fl_texts_join(opts->missing, ",", arena);
    const char **joined = fl_arena_alloc(arena, sizeof *joined);
    if (!items || !joined || !(*joined = fl_text_format(arena, "[%s]", items)))
        return fl_fail_memory(err);
    opts->missing = (fl_texts){1, joined};
    return FL_OK;
}

fl_field fl_declared_field(const fl_field_opts *opts)
{
    const fl_field_type *type = fl_declarable_field_types[opts->type];
    const char *missing = opts->missing.count > 0 ? opts->missing.at[0] : NULL;
    return (fl_field){.name = opts->name,
                      .type = type,
                      .is_declared = true,
                      .missing = {(const uint8_t *)missing, missing ? strlen(missing) : 0},
                      .dtype = type->dtype,
                      .choose = (fl_text_choice)opts->choose,
                      .has_lines = opts->lines,
                      .drop = opts->drop};
}

static fl_status read_missing(const fl_node *node, fl_field_opts *opts, fl_arena *arena,
                              fl_error *err)
{
    if (opts->missing.count == 0)
        return FL_OK;
    bool is_list = node->kind == FL_NODE_LIST;
    if (is_list)
        FL_TRY(join_missing(opts, arena, err));
    fl_field field = fl_declared_field(opts);
    if (is_list && !field.type->infer)
        return fl_fail_at(err, node->place, "missing must be one value for a field of type %s",
                          field.type->name);
    int64_t level;
    if (opts->is_pair && !(fl_text_to_count(opts->missing.at[0], &level) && level <= UINT16_MAX))
        return fl_fail_at(err, node->place,
                          "missing is the value of all the pixels, from 0 to 65535, not '%s'",
                          opts->missing.at[0]);
    if (field.type->infer && field.type->infer(&field, field.missing, err) != FL_OK) {
        err->status = FL_ERR_VALUE;
        fl_error_context(err, "missing");
        return fl_error_at(err, node->place);
    }
    return FL_OK;
}

static bool takes_option(const fl_field_type *type, const char *option)
{
    return fl_text_find(option, common_options) >= 0 ||
           (type->options && fl_text_find(option, type->options) >= 0);
}

/* An option that the type would ignore is more likely a misunderstanding. */
static fl_status check_options(const fl_node *entry, const fl_field_opts *opts, fl_error *err)
{
    const fl_field_type *type = fl_declarable_field_types[opts->type];
    for (const fl_node *option = entry->first; option; option = option->next)
        if (option->kind != FL_NODE_NULL && !takes_option(type, option->key))
            return fl_fail_at(err, option->key_place, "a field of type %s takes no `%s`",
                              type->name, option->key);
    if (opts->lines && opts->choose == FL_CHOOSE_ALL)
        return fl_fail_at(err, fl_node_find(entry, "lines")->key_place,
                          "`choose: all` gives the whole text, so `lines` has no use");
    if (fl_value_range_check(opts->range, err) != FL_OK)
        return fl_error_at(err, fl_node_find(entry, "range")->place);
    if (type == &fl_field_paired_mask && opts->fill.count > 0 &&
        fl_check_pixel_value("fill", *opts->fill.at, FL_UINT16, err) != FL_OK)
        return fl_error_at(err, fl_node_find(entry, "fill")->place);
    if (opts->dtype == FL_UINT8 && opts->mean.count + opts->std.count > 0)
        return fl_fail_at(err, fl_node_find(entry, "dtype")->place,
                          "uint8 cannot hold normalized values; leave out mean and std");
    if (opts->mask_threshold > 0 && opts->mask_labels.count > 0)
        return fl_fail_at(err, fl_node_find(entry, "mask_threshold")->key_place,
                          "give either mask_threshold or mask_labels, not both");
    return FL_OK;
}

/* After `from`, `folder` and `suffix` have been read. */
static fl_status complete_place(const fl_node *entry, fl_field_opts *opts, fl_error *err)
{
    opts->is_by_name = opts->folder && !opts->from;
    opts->from = opts->from ? opts->from : opts->name;
    if (opts->suffix && !opts->is_by_name)
        return fl_fail_at(err, fl_node_find(entry, "suffix")->key_place,
                          "`suffix` goes with `folder` and without `from`; for a file beside the "
                          "image, give its ending as `from`");
    return FL_OK;
}

fl_status fl_declared_field_read_place(const fl_node *entry, fl_field_opts *opts, fl_arena *arena,
                                       fl_error *err)
{
    static const char *const keys[] = {"from", "folder", "suffix", NULL};
    for (const fl_node *option = entry->first; option; option = option->next)
        if (fl_text_find(option->key, keys) < 0 ||
            !takes_option(fl_declarable_field_types[opts->type], option->key))
            return fl_fail_at(err, option->key_place,
                              "in a part, a field is {from: ...}, a pair's {folder: ...}, or null "
                              "if the part lacks it; its other options belong in source.fields");
    fl_section section = {.name = entry->key, .options = fl_field_options};
    const char **values[] = {&opts->from, &opts->folder, &opts->suffix};
    for (int i = 0; keys[i]; i++) {
        *values[i] = NULL;
        FL_TRY(fl_section_read_one(&section, fl_option_find(fl_field_options, keys[i]), entry,
                                   values[i], arena, err));
    }
    return complete_place(entry, opts, err);
}

/* `caption: txt` is short for a text from there. A type's name in its place could mean either. */
static fl_status read_short_form(const fl_node *entry, fl_field_opts *opts, fl_error *err)
{
    if (entry->kind != FL_NODE_SCALAR ||
        fl_text_find(entry->text, fl_declarable_field_type_names) >= 0)
        return fl_fail_at(err, entry->place,
                          "%s must be a map, such as {type: text} or {from: text, type: text}, or "
                          "else the place of a text, such as txt",
                          entry->key);
    opts->from = entry->text;
    opts->type = fl_text_find("text", fl_declarable_field_type_names);
    return FL_OK;
}

static fl_status read_field(const fl_node *entry, fl_field_opts *opts, fl_arena *arena,
                            fl_error *err)
{
    bool is_map = entry->kind == FL_NODE_MAP;
    fl_section section = {.name = entry->key, .options = fl_field_options};
    FL_TRY(fl_section_read(&section, is_map ? entry : NULL, opts, arena, err));
    opts->name = entry->key;
    if (!is_map)
        return read_short_form(entry, opts, err);
    FL_TRY(check_options(entry, opts, err));
    opts->is_pair = !fl_declarable_field_types[opts->type]->read;
    FL_TRY(complete_place(entry, opts, err));
    return read_missing(fl_node_find(entry, "missing"), opts, arena, err);
}

fl_status fl_declared_fields_read(const fl_node *map, fl_recipe *recipe, fl_error *err)
{
    if (!map)
        return FL_OK;
    if (map->kind != FL_NODE_MAP)
        return fl_fail_at(err, map->place,
                          "fields must be a map, such as {caption: {from: txt, type: text}}");
    if (map->count > FL_MAX_DECLARED_FIELDS)
        return fl_fail_at(err, map->place, "%d fields are over the limit of %d", map->count,
                          FL_MAX_DECLARED_FIELDS);
    fl_field_opts *opts = fl_arena_alloc(&recipe->arena, map->count * sizeof *opts);
    if (!(recipe->source.fields = opts))
        return fl_fail_memory(err);
    for (const fl_node *entry = map->first; entry; entry = entry->next, opts++) {
        FL_TRY(check_name(map, entry, err));
        FL_TRY(read_field(entry, opts, &recipe->arena, err));
        recipe->source.field_count++;
    }
    return FL_OK;
}
