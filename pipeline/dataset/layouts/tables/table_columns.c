#include "pipeline/dataset/layouts/tables/table_columns.h"

#include <string.h>

#include "pipeline/dataset/layouts/classes.h"
#include "pipeline/dataset/layouts/lists/list_head.h"
#include "pipeline/dataset/layouts/tables/table_files.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"
#include "stages/fields/json_key.h"

/* Finding a column by its name */

int fl_table_find_column(const fl_table *table, const char *name, const char **key)
{
    int count = fl_table_column_count(table), similar = -1, holder = -1;
    size_t longest = 0;
    *key = NULL;
    for (int i = 0; i < count; i++) {
        const fl_table_column *column = fl_table_column_at(table, i);
        size_t length = strlen(column->name);
        if (strcmp(column->name, name) == 0)
            return i;
        if (similar < 0 && strcasecmp(column->name, name) == 0)
            similar = i;
        if (length > longest && strncmp(column->name, name, length) == 0 && name[length] == '.' &&
            (column->type == FL_CELLS_JSON || column->type == FL_CELLS_TEXT)) {
            holder = i;
            longest = length;
        }
    }
    int64_t number;
    if (similar < 0 && fl_text_to_count(name, &number) && number >= 1 && number <= count)
        return (int)number - 1;
    if (similar < 0 && holder >= 0)
        *key = name + longest + 1;
    return *key ? holder : similar;
}

/* Ends the message with as many as it has room for. */
static fl_status list_columns(const fl_table *table, fl_error *err)
{
    int count = fl_table_column_count(table);
    fl_error_append(err, "; the table has%s", count > 0 ? "" : " no columns");
    for (int i = 0; i < count; i++) {
        const fl_table_column *column = fl_table_column_at(table, i);
        if (strlen(err->message) > FL_MESSAGE_SIZE * 2 / 3)
            return fl_error_append(err, " and %d more", count - i);
        fl_error_append(err, "%s '%.40s' (%s)", i > 0 ? "," : "", column->name,
                        column->is_image ? "image" : fl_cell_type_names[column->type]);
    }
    return err->status;
}

fl_status fl_table_need_column(const fl_table *table, const char *option, const char *name,
                               int *position, const char **key, fl_error *err)
{
    if ((*position = fl_table_find_column(table, name, key)) < 0) {
        fl_error_set(err, FL_ERR_VALUE, "source.%s names the column '%.100s', which is not there",
                     option, name);
        return list_columns(table, err);
    }
    const char *omission = fl_table_column_at(table, *position)->omission;
    if (omission)
        return fl_fail(err, FL_ERR_VALUE, "source.%s names the column '%s', but %s", option, name,
                       omission);
    return FL_OK;
}

static fl_status copy_key(fl_table *table, int holder, const char *key, fl_table_column *column,
                          fl_error *err)
{
    fl_buffer scratch = {0};
    fl_status status = FL_OK;
    for (int64_t row = 0; row < table->rows && status == FL_OK; row++) {
        fl_bytes value = fl_table_text(fl_table_column_at(table, holder), row);
        if (value.data && (status = fl_json_find_key(value, key, &scratch, &value, err)) != FL_OK)
            status = fl_table_fail_at(table, row, err);
        if (status == FL_OK)
            status = fl_column_builder_add_bytes(&column->cells, value, err);
        if (value.data)
            column->type = FL_CELLS_TEXT;
    }
    fl_buffer_free(&scratch);
    return status == FL_ERR_BAD_SAMPLE ? err->status = FL_ERR_VALUE : status;
}

static fl_status take_named(fl_table *table, const char *option, const char *name, int *position,
                            fl_error *err)
{
    const char *key;
    FL_TRY(fl_table_need_column(table, option, name, position, &key, err));
    if (!key)
        return FL_OK;
    int holder = *position;
    fl_table_column *column;
    *position = fl_table_column_count(table);
    FL_TRY(
        fl_table_add_column(table, (fl_bytes){(const uint8_t *)name, strlen(name)}, &column, err));
    FL_TRY(copy_key(table, holder, key, column, err));
    if (column->type == FL_CELLS_NULL)
        return fl_fail(err, FL_ERR_VALUE, "source.%s names '%s', but no row has the key '%s'",
                       option, name, key);
    return FL_OK;
}

/* The evident choice. Each column gets a rank, and the choice is evident if one alone has the
 * highest. 0 rules a column out. */

/* As a field, or as holding a side of the images. */
static bool is_declared(const fl_table *table, int position, bool as_pair)
{
    const fl_source_opts *opts = table->builder->opts;
    const char *key;
    for (int i = 0; i < opts->field_count; i++)
        if ((!opts->fields[i].selector_of || fl_selector_is_of_size(&opts->fields[i])) &&
            (!as_pair || opts->fields[i].is_pair) &&
            fl_table_find_column(table, opts->fields[i].from, &key) == position && !key)
            return true;
    return false;
}

/* Whether the column's first text is such a name. */
static bool has_names(const fl_table *table, const fl_table_column *column,
                      bool (*is_such)(const char *name))
{
    for (int64_t row = 0; column->type == FL_CELLS_TEXT && row < table->rows; row++) {
        fl_bytes text = fl_table_text(column, row);
        if (text.size > 0)
            return is_such((const char *)text.data);
    }
    return false;
}

static int rank_as_image(const fl_table *table, int position)
{
    static const char *const image_names[] = {"image", "img", "images", "pixel_values", NULL};
    static const char *const content_names[] = {"jpg",         "jpeg",       "png",       "webp",
                                                "bytes",       "content",    "data",      "photo",
                                                "image_bytes", "image_data", "img_bytes", NULL};
    static const char *const url_names[] = {"url", "image_url", "img_url", NULL};
    const fl_table_column *column = fl_table_column_at(table, position);
    bool is_named = fl_text_is_among(column->name, image_names);
    if (table->builder->format == FL_SOURCE_IMAGEFOLDER)
        return strcmp(column->name, FL_METADATA_PATHS) == 0;
    if (is_declared(table, position, true))
        return 0;
    if (column->type == FL_CELLS_BYTES && is_named)
        return 7;
    if (column->is_image ||
        (column->type == FL_CELLS_BYTES && fl_text_is_among(column->name, content_names)))
        return 6;
    /* Other bytes may be a hash, so they are no more likely than paths. */
    if (column->type == FL_CELLS_BYTES || has_names(table, column, fl_name_is_image))
        return is_named ? 5 : fl_text_is_among(column->name, url_names) ? 3 : 4;
    /* A column without cells may have been either, and its refusal says what is wrong with it. */
    bool may_be_id =
        column->type == FL_CELLS_TEXT || column->type == FL_CELLS_INTEGER || column->omission;
    if (may_be_id && fl_list_is_path_heading(column->name))
        return 2 + is_named;
    /* An array may as well hold features. */
    return has_names(table, column, fl_name_is_array) && !is_declared(table, position, false);
}

/* A column that is evidently the label keeps its rank even if it cannot be used, so that the table
 * is refused and no other column takes its place. */
static int rank_as_label(const fl_table *table, int position)
{
    static const char *const label_names[] = {"label", "labels", NULL};
    static const char *const bare_names[] = {"id", "idx", "index", "name", NULL};
    static const char *const other_names[] = {
        "caption", "captions", "text", "txt",   "prompt", "description", "sentence",
        "width",   "height",   "url",  "split", "fold",   NULL};
    /* What pandas calls the numbers of its rows. */
    static const char *const index_names[] = {
        "index", "idx", "level_0", "Unnamed: 0", "__index_level_0__", NULL};
    const fl_table_column *column = fl_table_column_at(table, position);
    const char *name = column->name;
    fl_cell_type type = column->type;
    if (has_names(table, column, fl_name_is_image) || is_declared(table, position, false))
        return 0;
    if (fl_text_is_among(name, label_names))
        return 4;
    if (type == FL_CELLS_BYTES || fl_text_is_among(name, other_names) ||
        fl_text_is_among(name, index_names))
        return 0;
    /* Hugging Face's ClassLabel. A data frame's categories are used for anything. */
    if (column->classes.count > 0 && (type == FL_CELLS_INTEGER || type == FL_CELLS_INTEGERS))
        return 3;
    if (fl_list_is_label_heading(name) && !fl_text_is_among(name, bare_names))
        return 2;
    if (type == FL_CELLS_JSON || column->is_large || (type == FL_CELLS_NULL && !column->omission))
        return 0;
    return !fl_list_is_path_heading(name) || strcasecmp(name, "name") == 0;
}

typedef struct {
    int best, rival; /* -1 if there is none; a rival has the same rank */
} choice;

static choice choose(const fl_table *table, const fl_table_roles *roles,
                     int (*rank_of)(const fl_table *, int))
{
    choice result = {-1, -1};
    for (int i = 0, highest = 0; i < fl_table_column_count(table); i++) {
        int rank = i == roles->image || i == roles->mask ? 0 : rank_of(table, i);
        if (rank > highest)
            result = (choice){i, -1};
        else if (rank == highest && rank > 0 && result.rival < 0)
            result.rival = i;
        highest = FL_MAX(highest, rank);
    }
    return result;
}

static const char *name_of(const fl_table *table, int position)
{
    return fl_table_column_at(table, position)->name;
}

static fl_status refuse_omitted(const fl_table *table, int position, fl_error *err)
{
    const char *omission = fl_table_column_at(table, position)->omission;
    if (!omission)
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "the column '%s' cannot be used: %s; choose others with source.columns",
                   name_of(table, position), omission);
}

static fl_status choose_image(const fl_table *table, fl_table_roles *roles, fl_error *err)
{
    choice image = choose(table, roles, rank_as_image);
    roles->image = image.best;
    if (image.best >= 0 && image.rival < 0)
        return refuse_omitted(table, image.best, err);
    if (image.best < 0)
        fl_error_set(err, FL_ERR_VALUE, "no column evidently holds the images");
    else
        fl_error_set(err, FL_ERR_VALUE, "the images could be in '%.40s' or in '%.40s'",
                     name_of(table, image.best), name_of(table, image.rival));
    fl_error_append(err, "; name the image's column and then the label's in source.columns");
    return list_columns(table, err);
}

static fl_status choose_label(const fl_table *table, fl_table_roles *roles, int *label,
                              fl_error *err)
{
    const fl_source_opts *opts = table->builder->opts;
    if (fl_label_is_from_path(opts) || opts->label_from == FL_FROM_NOWHERE ||
        opts->box_format != FL_BOXES_NONE)
        return FL_OK;
    choice found = choose(table, roles, rank_as_label);
    if (found.rival < 0) {
        *label = found.best;
        roles->labels.count = found.best >= 0;
        return found.best >= 0 ? refuse_omitted(table, found.best, err) : FL_OK;
    }
    const char *image = name_of(table, roles->image);
    fl_error_set(
        err, FL_ERR_VALUE,
        "the label could be in '%.40s' or in '%.40s'; set source.columns to [%.40s, LABEL], "
        "or to [%.40s] for no label",
        name_of(table, found.best), name_of(table, found.rival), image, image);
    list_columns(table, err);
    /* Release 0.1.0 read such a folder as unlabelled, which has to keep working. */
    if (table->builder->format != FL_SOURCE_IMAGEFOLDER || opts->format != FL_SOURCE_AUTO)
        return FL_ERR_VALUE;
    fl_log_warning(table->log, "%s is read without labels, since %s", opts->path, err->message);
    return FL_OK;
}

fl_status fl_table_choose_roles(fl_table *table, fl_table_roles *roles, fl_error *err)
{
    const fl_source_opts *opts = table->builder->opts;
    int *labels =
        fl_arena_alloc(&table->builder->arena, (opts->columns.count + 1) * sizeof *labels);
    if (!labels)
        return fl_fail_memory(err);
    *roles = (fl_table_roles){.image = -1, .mask = -1, .labels = {.at = labels}};
    if (opts->mask_column)
        FL_TRY(take_named(table, "mask_column", opts->mask_column, &roles->mask, err));
    if (opts->columns.count == 0) {
        FL_TRY(choose_image(table, roles, err));
        return choose_label(table, roles, labels, err);
    }
    FL_TRY(take_named(table, "columns", opts->columns.at[0], &roles->image, err));
    for (int i = 1; i < opts->columns.count; i++)
        FL_TRY(
            take_named(table, "columns", opts->columns.at[i], &labels[roles->labels.count++], err));
    return FL_OK;
}
