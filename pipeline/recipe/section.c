#include "pipeline/recipe/section.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/lists/csv.h"
#include "pipeline/recipe/bucket_list.h"
#include "pipeline/recipe/mask_table.h"
#include "pipeline/support/file.h"
#include "pipeline/support/text.h"
#include "pipeline/support/url.h"

/* One option's value */

enum { MAX_FILE_BYTES = 1 << 30, MAX_BAND = 65534 };

static const fl_origin defaults = {.name = "the default"};

typedef struct {
    const fl_option *option;
    fl_arena *arena;
    fl_error *err;
} value_reader;

/* Reads a scalar into one field or list item. */
typedef fl_status read_fn(const value_reader *r, const fl_node *node, void *out);

static fl_status fail_expected(const value_reader *r, const fl_node *node, const char *wanted)
{
    const char *quote = node->kind == FL_NODE_SCALAR ? "'" : "";
    return fl_fail_at(r->err, node->place, "%s must be %s, not %s%s%s", r->option->name, wanted,
                      quote, fl_node_describe(node), quote);
}

static const char *text_of(const fl_node *node)
{
    return node->kind == FL_NODE_SCALAR ? node->text : "";
}

static fl_status check_range(const value_reader *r, const fl_node *node, double value)
{
    const fl_option *o = r->option;
    if (value >= o->min && value <= o->max)
        return FL_OK;
    return fl_fail_at(r->err, node->place, "%s must be from %.15g to %.15g, not %s", o->name,
                      o->min, o->max, node->text);
}

/* YAML 1.1's spellings, which people bring from other tools. Gives -1 for anything else. */
static int parse_bool(const char *text)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < FL_COUNT(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return (int)i % 2;
    return -1;
}

static fl_status read_bool(const value_reader *r, const fl_node *node, void *out)
{
    int truth = parse_bool(text_of(node));
    *(bool *)out = truth == 1;
    return truth < 0 ? fail_expected(r, node, "true or false") : FL_OK;
}

static bool parse_real(const char *text, double *value)
{
    char *rest;
    *value = strtod(text, &rest);
    if (rest == text)
        return false;
    rest += strspn(rest, " ");
    if (*rest == '/')
        *value /= strtod(rest + 1, &rest);
    *value += 0.0; /* -0 is 0 */
    return *rest == '\0' && isfinite(*value);
}

static fl_status read_real(const value_reader *r, const fl_node *node, void *out)
{
    if (!parse_real(text_of(node), out))
        return fail_expected(r, node, "a number");
    return check_range(r, node, *(double *)out);
}

/* 224.0 and 1e6 count as whole numbers too, but above 2^53 only plain digits are exact. */
static fl_status read_int64(const value_reader *r, const fl_node *node, void *out)
{
    double real;
    if (!parse_real(text_of(node), &real) || real != trunc(real))
        return fail_expected(r, node, "a whole number");
    FL_TRY(check_range(r, node, real));
    if (fl_text_to_count(node->text, out))
        return FL_OK;
    if (fabs(real) > 0x1p53)
        return fail_expected(r, node, "written in digits, and below 2^63");
    *(int64_t *)out = (int64_t)real;
    return FL_OK;
}

static fl_status read_int(const value_reader *r, const fl_node *node, void *out)
{
    int64_t value = 0;
    FL_TRY(read_int64(r, node, &value));
    *(int *)out = (int)value;
    return FL_OK;
}

static fl_status read_bytes(const value_reader *r, const fl_node *node, void *out)
{
    if (!fl_text_to_bytes(text_of(node), out))
        return fail_expected(r, node, "a size such as 512M or 8G");
    return check_range(r, node, (double)*(int64_t *)out);
}

static fl_status read_enum(const value_reader *r, const fl_node *node, void *out)
{
    const char *const *names = r->option->names;
    int index = fl_text_find(text_of(node), names), truth = parse_bool(text_of(node));
    if (index < 0 && r->option->old_names)
        index = fl_text_find(text_of(node), r->option->old_names);
    if (index < 0 && truth >= 0)
        index = fl_text_find(truth ? "true" : "false", names);
    *(int *)out = index;
    if (index >= 0)
        return FL_OK;
    fail_expected(r, node, "one of its choices");
    return fl_text_suggest(r->err, text_of(node), names);
}

static fl_status read_dtype(const value_reader *r, const fl_node *node, void *out)
{
    int index;
    FL_TRY(read_enum(r, node, &index));
    *(int *)out = fl_text_find(r->option->names[index], fl_dtype_names);
    return FL_OK;
}

static fl_status read_text(const value_reader *r, const fl_node *node, void *out)
{
    *(const char **)out = node->text;
    return node->kind == FL_NODE_SCALAR ? FL_OK : fail_expected(r, node, "text");
}

static fl_status read_path(const value_reader *r, const fl_node *node, void *out)
{
    const char *path = text_of(node), *folder = node->place.origin->folder;
    if (!*path)
        return fail_expected(r, node, "a path");
    if (strncmp(path, "~/", 2) == 0 && getenv("HOME")) {
        folder = getenv("HOME");
        path += 2;
    }
    *(const char **)out = path;
    if (!folder || *path == '/' || fl_is_url(path))
        return FL_OK;
    size_t size = strlen(folder) + strlen(path) + 2;
    char *joined = fl_arena_alloc(r->arena, size);
    if (!joined)
        return fl_fail_memory(r->err);
    snprintf(joined, size, "%s/%s", folder, path);
    *(const char **)out = joined;
    return FL_OK;
}

static fl_status read_file(const value_reader *r, const fl_node *node, void *out)
{
    const char *path = NULL;
    FL_TRY(read_path(r, node, &path));
    fl_buffer contents = {0};
    fl_status status = fl_file_read(path, MAX_FILE_BYTES, &contents, r->err);
    if (status == FL_OK) {
        const char *copy = fl_arena_text(r->arena, (const char *)contents.data, contents.size);
        *(fl_bytes *)out = (fl_bytes){(const uint8_t *)copy, contents.size};
        status = copy ? FL_OK : fl_fail_memory(r->err);
    } else {
        if (status == FL_ERR_MISSING)
            r->err->status = FL_ERR_VALUE;
        status = fl_error_at(r->err, node->place);
    }
    fl_buffer_free(&contents);
    return status;
}

/* Reads [a, b], or one value for both. */
static fl_status read_pair(const value_reader *r, const fl_node *node, read_fn *read, void *a,
                           void *b)
{
    bool is_list = node->kind == FL_NODE_LIST;
    if (is_list && node->count != 2)
        return fl_fail_at(r->err, node->place, "%s must be one number or a list of two, not of %d",
                          r->option->name, node->count);
    FL_TRY(read(r, is_list ? node->first : node, a));
    return read(r, is_list ? node->last : node, b);
}

static fl_status read_size(const value_reader *r, const fl_node *node, void *out)
{
    fl_size *size = out;
    return read_pair(r, node, read_int, &size->height, &size->width);
}

static fl_status read_range(const value_reader *r, const fl_node *node, void *out)
{
    fl_range *range = out;
    FL_TRY(read_pair(r, node, read_real, &range->low, &range->high));
    if (r->option->type == FL_OPTION_SWING && node->kind != FL_NODE_LIST) {
        if (range->high < 0)
            return fail_expected(r, node, "a list [low, high] or a number that is not negative");
        range->low = 0.0 - range->high;
    }
    if (range->low > range->high)
        return fl_fail_at(r->err, node->place, "%s must be [low, high], with the smaller first",
                          r->option->name);
    return FL_OK;
}

static fl_status read_list(const value_reader *r, const fl_node *node, read_fn *read,
                           size_t item_size, int *count, const void **items)
{
    bool is_list = node->kind == FL_NODE_LIST;
    *count = is_list ? node->count : 1;
    if (*count == 0)
        return fl_fail_at(r->err, node->place, "%s is an empty list", r->option->name);
    if (r->option->max_count > 0 && *count > r->option->max_count)
        return fl_fail_at(r->err, node->place, "%s has %d values, but takes at most %d",
                          r->option->name, *count, r->option->max_count);
    char *out = fl_arena_alloc(r->arena, *count * item_size);
    if (!(*items = out))
        return fl_fail_memory(r->err);
    const fl_node *item = is_list ? node->first : node;
    for (int i = 0; i < *count; i++, item = item->next)
        FL_TRY(read(r, item, out + i * item_size));
    return FL_OK;
}

/* `list` is a fl_ints, fl_reals or fl_texts. */
#define READ_LIST(r, node, read, list) \
    read_list(r, node, read, sizeof *(list)->at, &(list)->count, (const void **)&(list)->at)

static fl_status read_ints(const value_reader *r, const fl_node *node, void *out)
{
    return READ_LIST(r, node, read_int, (fl_ints *)out);
}

/* The option's range is that of the count. A file may have more bands than can be taken. */
static fl_status read_channels(const value_reader *r, const fl_node *node, void *out)
{
    if (node->kind != FL_NODE_LIST)
        return read_int(r, node, &((fl_ints *)out)->count);
    fl_option bands = {.name = "a band", .max = MAX_BAND};
    if (node->count < r->option->min || node->count > r->option->max)
        return fl_fail_at(r->err, node->place, "%s must list %g to %g bands, not %d",
                          r->option->name, r->option->min, r->option->max, node->count);
    return read_ints(&(value_reader){&bands, r->arena, r->err}, node, out);
}

static fl_status read_reals(const value_reader *r, const fl_node *node, void *out)
{
    return READ_LIST(r, node, read_real, (fl_reals *)out);
}

static fl_status read_real_or_nan(const value_reader *r, const fl_node *node, void *out)
{
    const char *text = text_of(node);
    if (strcasecmp(text + (*text == '.'), "nan") == 0) /* YAML writes .nan */
        *(double *)out = NAN;
    else if (!parse_real(text, out))
        return fail_expected(r, node, "a number");
    return FL_OK;
}

static fl_status read_fill(const value_reader *r, const fl_node *node, void *out)
{
    fl_fill *fill = out;
    fill->is_default = node->place.origin == &defaults;
    return READ_LIST(r, node, read_real_or_nan, fill);
}

static fl_status read_enums(const value_reader *r, const fl_node *node, void *out)
{
    return READ_LIST(r, node, read_enum, (fl_ints *)out);
}

static fl_status read_texts(const value_reader *r, const fl_node *node, void *out)
{
    return READ_LIST(r, node, read_text, (fl_texts *)out);
}

static fl_status read_lines(const value_reader *r, const fl_node *node, void *out)
{
    if (node->kind == FL_NODE_LIST)
        return read_texts(r, node, out);
    const char *path = NULL;
    FL_TRY(read_path(r, node, &path));
    if (fl_csv_read_lines(path, r->arena, out, r->err) == FL_OK)
        return FL_OK;
    fl_error_context(r->err, "%s, the file that %s names", path, r->option->name);
    return fl_error_at(r->err, node->place);
}

static fl_status read_table(const value_reader *r, const fl_node *node, void *out)
{
    const fl_node *path = fl_mask_table_path(node);
    fl_bytes file = {0};
    if (path)
        FL_TRY(read_file(r, path, &file));
    return fl_mask_table_read(node, file, r->arena, out, r->err);
}

static fl_status read_buckets(const value_reader *r, const fl_node *node, void *out)
{
    return fl_bucket_list_read(node, r->arena, out, r->err);
}

fl_status fl_option_read(const fl_option *option, const fl_node *node, void *field, fl_arena *arena,
                         fl_error *err)
{
    static read_fn *const readers[] = {
        [FL_OPTION_BOOL] = read_bool,         [FL_OPTION_INT] = read_int,
        [FL_OPTION_INT64] = read_int64,       [FL_OPTION_BYTES] = read_bytes,
        [FL_OPTION_REAL] = read_real,         [FL_OPTION_ENUM] = read_enum,
        [FL_OPTION_TEXT] = read_text,         [FL_OPTION_PATH] = read_path,
        [FL_OPTION_FILE] = read_file,         [FL_OPTION_SIZE] = read_size,
        [FL_OPTION_RANGE] = read_range,       [FL_OPTION_SWING] = read_range,
        [FL_OPTION_INTS] = read_ints,         [FL_OPTION_REALS] = read_reals,
        [FL_OPTION_ENUMS] = read_enums,       [FL_OPTION_TEXTS] = read_texts,
        [FL_OPTION_LINES] = read_lines,       [FL_OPTION_TABLE] = read_table,
        [FL_OPTION_BUCKETS] = read_buckets,   [FL_OPTION_DTYPE] = read_dtype,
        [FL_OPTION_CHANNELS] = read_channels, [FL_OPTION_FILL] = read_fill,
    };
    return readers[option->type](&(value_reader){option, arena, err}, node, field);
}

/* A whole section */

enum { MAX_KEYS = 64, MAX_SCHEDULE = 1000 };

const fl_option *fl_option_find(const fl_option *options, const char *name)
{
    while (options->name && strcmp(options->name, name) != 0)
        options++;
    return options->name ? options : NULL;
}

static fl_status check_keys(const fl_section *section, const fl_node *map, fl_error *err)
{
    const char *names[MAX_KEYS + 1] = {0};
    int count = 0;
    for (const fl_option *option = section->options; option->name && count < MAX_KEYS; option++)
        names[count++] = option->name;
    for (const char *const *key = section->other_keys; key && *key && count < MAX_KEYS; key++)
        names[count++] = *key;

    for (const fl_node *child = map->first; child; child = child->next) {
        if (fl_text_find(child->key, names) < 0) {
            fl_fail_at(err, child->key_place, "%s has no key '%s'", section->name, child->key);
            if (strchr(child->key, ':'))
                return fl_error_append(err, "; put a space after the colon");
            if (strchr(child->key, ')'))
                return fl_error_append(err, "; a list is written in [ ]");
            return fl_text_suggest(err, child->key, names);
        }
        if (fl_node_find(map, child->key) != child)
            return fl_fail_at(err, child->key_place, "'%s' is given twice", child->key);
    }
    return FL_OK;
}

static fl_status follow_schedule(fl_schedule *schedule, const fl_node **value, fl_error *err)
{
    const fl_node *map = *value;
    if (map->count == 0 || map->count > MAX_SCHEDULE)
        return fl_fail_at(err, map->place, "a schedule has 1 to %d entries", MAX_SCHEDULE);
    int64_t previous = -1, epoch;
    for (const fl_node *entry = map->first; entry; entry = entry->next, previous = epoch) {
        if (!fl_text_to_count(entry->key, &epoch) || epoch <= previous ||
            (entry == map->first && epoch != 0))
            return fl_fail_at(err, entry->key_place,
                              "the keys of a schedule are epochs that rise from 0, as in "
                              "{0: 128, 30: 224}; '%s' does not fit",
                              entry->key);
        if ((uint64_t)epoch <= schedule->epoch)
            *value = entry;
        else
            schedule->next_change = FL_MIN(schedule->next_change, (uint64_t)epoch);
    }
    return FL_OK;
}

static fl_status read_default(const fl_option *option, void *field, fl_arena *arena, fl_error *err)
{
    if (!option->def) {
        if (option->type == FL_OPTION_ENUM || option->type == FL_OPTION_DTYPE)
            *(int *)field = -1;
        return FL_OK;
    }
    fl_node *node;
    fl_bytes yaml = {(const uint8_t *)option->def, strlen(option->def)};
    FL_TRY(fl_node_parse(yaml, &defaults, arena, &node, err));
    return fl_option_read(option, node, field, arena, err);
}

fl_status fl_section_read_one(const fl_section *section, const fl_option *option,
                              const fl_node *map, void *field, fl_arena *arena, fl_error *err)
{
    const fl_node *value = fl_node_find(map, option->name);
    bool is_scheduled = value && value->kind == FL_NODE_MAP && section->schedule;
    if (is_scheduled && option->no_schedule)
        return fl_fail_at(err, value->place, "%s cannot follow a schedule", option->name);
    if (is_scheduled)
        FL_TRY(follow_schedule(section->schedule, &value, err));
    if (value && value->kind == FL_NODE_SCALAR && option->type == FL_OPTION_LINES &&
        section->file_of_lines)
        return read_path(&(value_reader){option, arena, err}, value, section->file_of_lines);
    /* null unsets an option that has no default. For one with a default it is probably a mistake,
     * so it is read as a value and refused. */
    if (value && (value->kind != FL_NODE_NULL || option->def))
        return fl_option_read(option, value, field, arena, err);
    if (option->required && map)
        return fl_fail_at(err, map->key_place, "%s needs '%s': %s", section->name, option->name,
                          option->help);
    return read_default(option, field, arena, err);
}

fl_status fl_section_read(const fl_section *section, const fl_node *map, void *opts,
                          fl_arena *arena, fl_error *err)
{
    if (map && map->kind != FL_NODE_MAP && map->kind != FL_NODE_NULL)
        return fl_fail_at(err, map->place, "%s must be a map, such as {%s: ...}", section->name,
                          section->options->name);
    if (map)
        FL_TRY(check_keys(section, map, err));
    for (const fl_option *option = section->options; option->name; option++)
        FL_TRY(
            fl_section_read_one(section, option, map, (char *)opts + option->offset, arena, err));
    return FL_OK;
}
