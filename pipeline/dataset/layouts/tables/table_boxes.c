#include "pipeline/dataset/layouts/tables/table_boxes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/annotator.h"
#include "pipeline/dataset/layouts/annotations/label_text.h"
#include "pipeline/dataset/layouts/tables/table_columns.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"
#include "stages/fields/json_key.h"

/* Without names, every number up to the largest is a class. */
enum { MAX_CLASS_NUMBER = (1 << 20) - 1 };

enum { LONGEST_NUMBER = 64 };

/* A cell's lists */

static bool starts_with(fl_bytes value, char byte)
{
    return value.size > 0 && *value.data == (uint8_t)byte;
}

static size_t item_count(const fl_buffer *items)
{
    return items->size / sizeof(fl_bytes);
}

static fl_bytes item_at(const fl_buffer *items, size_t position)
{
    return ((const fl_bytes *)items->data)[position];
}

static fl_status add_item(void *items, fl_bytes key, fl_bytes value, fl_error *err)
{
    (void)key;
    return fl_buffer_append(items, &value, sizeof value, err);
}

static fl_status split_list(fl_bytes list, fl_buffer *items, fl_buffer *scratch, fl_error *err)
{
    items->size = 0;
    if (!list.data || fl_json_is_null(list))
        return FL_OK;
    if (!starts_with(list, '['))
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "%.*s is no list with an item for each object",
                       (int)FL_MIN(list.size, 40), (const char *)list.data);
    return fl_json_visit(list, add_item, items, scratch, err);
}

typedef struct {
    const char *key;
    fl_bytes value;
} member_search;

static fl_status match_member(void *context, fl_bytes key, fl_bytes value, fl_error *err)
{
    (void)err;
    member_search *search = context;
    if (key.data && key.size == strlen(search->key) && memcmp(key.data, search->key, key.size) == 0)
        search->value = value;
    return FL_OK;
}

/* Replaces a struct by the JSON under its key. Unlike fl_json_find_key, it keeps "1" and 1 apart.
 */
static fl_status take_member(fl_bytes *value, fl_object_list list, fl_buffer *scratch,
                             fl_error *err)
{
    member_search search = {list.key};
    FL_TRY(fl_json_visit(*value, match_member, &search, scratch, err));
    *value = search.value;
    if (!value->data && !list.is_optional)
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "it lacks the key '%.40s'", list.key);
    return FL_OK;
}

/* Gives the JSON of each item. A cell that is wrong is FL_ERR_BAD_SAMPLE. */
static fl_status read_list(const fl_table *table, fl_object_list list, int64_t row,
                           fl_buffer *items, fl_buffer *scratch, fl_error *err)
{
    fl_bytes cell = list.column < 0 ? (fl_bytes){0}
                                    : fl_table_text(fl_table_column_at(table, list.column), row);
    bool is_struct = list.key && starts_with(cell, '{');
    if (is_struct && cell.size == strlen("{}"))
        cell = (fl_bytes){0};
    else if (is_struct)
        FL_TRY(take_member(&cell, list, scratch, err));
    FL_TRY(split_list(cell, items, scratch, err));
    for (size_t i = 0; list.key && !is_struct && i < item_count(items); i++)
        FL_TRY(take_member((fl_bytes *)items->data + i, list, scratch, err));
    return FL_OK;
}

static fl_status read_number(fl_bytes value, double *number, fl_error *err)
{
    char text[LONGEST_NUMBER];
    snprintf(text, sizeof text, "%.*s", (int)FL_MIN(value.size, sizeof text),
             (const char *)value.data);
    if (value.size < sizeof text && fl_label_number(text, number, err) == FL_OK)
        return FL_OK;
    return fl_fail(err, FL_ERR_BAD_SAMPLE, "%.40s is no number", text);
}

/* Which columns */

static const char *const box_names[] = {"bbox", "bboxes", "box", "boxes", NULL};
static const char *const class_names[] = {"category", "categories", "category_id",  "category_ids",
                                          "label",    "labels",     "class",        "classes",
                                          "class_id", "class_ids",  "class_labels", NULL};
static const char *const crowd_names[] = {"iscrowd", "is_crowd", NULL};

/* Two show that the choice is not evident. */
typedef struct {
    int count;
    fl_object_list at[2];
} found_lists;

/* Adds it if the first of its rows that is not empty has such a list. */
static fl_status try_list(const fl_table *table, fl_object_list list, found_lists *found,
                          fl_error *err)
{
    fl_bytes cell = {0};
    int64_t row = 0;
    for (; row < table->rows && cell.size <= strlen("[]"); row++)
        cell = fl_table_text(fl_table_column_at(table, list.column), row);
    bool may_be_list =
        list.key ? cell.size > strlen("[]") && strchr("[{", *cell.data) : starts_with(cell, '[');
    if (!may_be_list || found->count == FL_COUNT(found->at))
        return FL_OK;
    fl_buffer items = {0}, scratch = {0};
    fl_status status = read_list(table, list, row - 1, &items, &scratch, err);
    fl_buffer_free(&items);
    fl_buffer_free(&scratch);
    if (status == FL_OK)
        found->at[found->count++] = list;
    return status == FL_ERR_BAD_SAMPLE ? FL_OK : status;
}

/* Adds the lists that have one of the names. Unless `beside` is NULL, they lie beside that list: in
 * the same struct, or as columns like it. */
static fl_status find_lists(const fl_table *table, const char *const *names,
                            const fl_object_list *beside, found_lists *found, fl_error *err)
{
    for (int i = 0; i < fl_table_column_count(table); i++) {
        const fl_table_column *column = fl_table_column_at(table, i);
        if (!(beside && beside->key) && fl_text_is_among(column->name, names))
            FL_TRY(try_list(table, (fl_object_list){i}, found, err));
        bool may_have_keys = column->type == FL_CELLS_JSON || column->type == FL_CELLS_TEXT;
        if (!may_have_keys || (beside && !(beside->key && beside->column == i)))
            continue;
        for (const char *const *key = names; *key; key++)
            FL_TRY(try_list(table, (fl_object_list){i, *key}, found, err));
    }
    return FL_OK;
}

typedef struct {
    char text[100];
} list_name;

static list_name name_of(const fl_table *table, fl_object_list list)
{
    list_name name;
    snprintf(name.text, sizeof name.text, "%.45s%s%.45s",
             fl_table_column_at(table, list.column)->name, list.key ? "." : "",
             list.key ? list.key : "");
    return name;
}

static fl_status choose_list(const fl_table *table, const char *what, const char *const *names,
                             const fl_object_list *beside, fl_object_list *list, fl_error *err)
{
    found_lists found = {0};
    FL_TRY(find_lists(table, names, beside, &found, err));
    *list = *found.at;
    if (found.count == 1)
        return FL_OK;
    if (found.count == 0)
        fl_error_set(err, FL_ERR_VALUE, "no column evidently holds a list of %s for each image",
                     what);
    else
        fl_error_set(err, FL_ERR_VALUE, "the %s could be in '%s' or in '%s'", what,
                     name_of(table, found.at[0]).text, name_of(table, found.at[1]).text);
    return fl_error_append(err, "; name the boxes and then their classes in source.box_columns, "
                                "such as [objects.bbox, objects.category]");
}

static fl_status take_list(const fl_table *table, const char *name, fl_object_list *list,
                           fl_error *err)
{
    return fl_table_need_column(table, "box_columns", name, &list->column, &list->key, err);
}

fl_status fl_table_find_boxes(const fl_table *table, fl_box_columns *columns, fl_error *err)
{
    const fl_source_opts *opts = table->builder->opts;
    fl_texts given = opts->box_columns;
    if (opts->columns.count > 1 || opts->label_type != FL_LABELS_AUTO ||
        fl_label_is_from_path(opts))
        return fl_fail(err, FL_ERR_VALUE,
                       "with source.box_format the classes are those of the boxes, so an image can "
                       "have no label of its own; declare that column in source.fields");
    FL_TRY(given.count > 0 ? take_list(table, given.at[0], &columns->boxes, err)
                           : choose_list(table, "boxes", box_names, NULL, &columns->boxes, err));
    FL_TRY(given.count > 1 ? take_list(table, given.at[1], &columns->classes, err)
                           : choose_list(table, "classes", class_names, &columns->boxes,
                                         &columns->classes, err));
    /* In JSON Lines, only the rows that have crowds may have the key. */
    const fl_object_list *boxes = &columns->boxes;
    found_lists crowds = {.at = {{boxes->key ? boxes->column : -1, *crowd_names}}};
    FL_TRY(find_lists(table, crowd_names, boxes, &crowds, err));
    columns->crowds = *crowds.at;
    columns->crowds.is_optional = true;
    return FL_OK;
}

fl_status fl_table_mention_boxes(const fl_table *table, fl_error *err)
{
    found_lists found = {0};
    FL_TRY(find_lists(table, box_names, NULL, &found, err));
    if (found.count > 0)
        fl_log_line(table->log,
                    "%s: to read '%s' as boxes, set source.box_format to xywh, xyxy or cxcywh",
                    table->builder->opts->path, name_of(table, *found.at).text);
    return FL_OK;
}

/* Reading rows */

typedef enum { CLASSES_UNSEEN, CLASSES_BY_NUMBER, CLASSES_BY_NAME } class_spelling;

typedef struct {
    const fl_table *table;
    const fl_box_columns *columns;
    int id_column, width_column, height_column; /* or -1 */
    bool has_text_ids;
    fl_annotator annotator;

    class_spelling spelling;
    fl_texts named;     /* the classes that numbers stand for; empty if they have no names */
    fl_classes classes; /* a class's number is also its category's */
    int64_t category_count;

    double largest_value; /* of all boxes, as they are written */
    int64_t box_count, inverted_count;
    fl_buffer boxes, labels, crowds, values; /* of fl_bytes */
    fl_buffer objects;                       /* of fl_parsed_object */
    fl_buffer scratch, name;
} box_reader;

static fl_status add_category(box_reader *reader, const char *name, bool has_id, fl_error *err)
{
    fl_category category = {.name = name, .has_id = has_id, .id = reader->category_count++};
    return fl_annotator_add_category(&reader->annotator, category, &(int64_t){0}, err);
}

/* The names of a ClassLabel or of a data frame's categories, or none. */
static fl_texts stated_classes(const box_reader *reader)
{
    fl_object_list list = reader->columns->classes;
    const fl_table_column *column = fl_table_column_at(reader->table, list.column);
    for (int i = 0; list.key && i < column->keyed_class_count; i++)
        if (strcmp(column->keyed_classes[i].key, list.key) == 0)
            return column->keyed_classes[i].classes;
    return list.key ? (fl_texts){0} : column->classes;
}

static fl_status start_classes(box_reader *reader, class_spelling spelling, fl_error *err)
{
    const fl_source_opts *opts = reader->table->builder->opts;
    reader->spelling = spelling;
    reader->named = stated_classes(reader);
    if (reader->named.count == 0 && spelling != CLASSES_BY_NAME) {
        reader->named = opts->classes;
        FL_TRY(fl_classes_start_source(&reader->classes, opts, err));
    } else {
        FL_TRY(fl_classes_start(&reader->classes, reader->named, err));
    }
    for (int i = 0; i < reader->named.count; i++) {
        fl_category category = {.name = reader->named.at[i], .has_id = true, .id = i};
        if (reader->classes.has_numeric_ids)
            fl_text_to_count(opts->class_ids.at[i], &category.id);
        FL_TRY(fl_annotator_add_category(&reader->annotator, category, &(int64_t){0}, err));
    }
    reader->category_count = reader->named.count;
    return FL_OK;
}

static fl_status read_class_name(box_reader *reader, fl_bytes value, int64_t *number, fl_error *err)
{
    FL_TRY(fl_json_unquote(&value, &reader->scratch, err));
    reader->name.size = 0;
    FL_TRY(fl_buffer_append(&reader->name, value.data, value.size, err));
    FL_TRY(fl_buffer_append(&reader->name, "", 1, err));
    char *name = (char *)reader->name.data;
    name = reader->classes.is_closed ? name : fl_text_trim(name);
    if (!*name || memchr(value.data, '\0', value.size))
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "a class's name is blank, or is no text");
    FL_TRY(fl_classes_meet(&reader->classes, name, number, err));
    if (*number < reader->category_count)
        return FL_OK;
    return add_category(reader, fl_classes_met(&reader->classes).at[*number], false, err);
}

/* A number without a name is its own label, so that every split of a dataset has the same ones. */
static fl_status read_class_number(box_reader *reader, fl_bytes value, int64_t *number,
                                   fl_error *err)
{
    double real;
    char text[24];
    FL_TRY(read_number(value, &real, err));
    bool has_ids = reader->classes.has_numeric_ids;
    double most = has_ids                   ? 0x1p53
                  : reader->named.count > 0 ? reader->named.count - 1
                                            : MAX_CLASS_NUMBER;
    if (real < 0 || real > most || real != floor(real))
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "the class %g is unknown; they go from 0 to %.0f",
                       real, most);
    *number = (int64_t)real;
    if (has_ids) {
        snprintf(text, sizeof text, "%.0f", real);
        FL_TRY(fl_classes_find(&reader->classes, text, number, err));
        if (*number < 0)
            return fl_fail(err, FL_ERR_BAD_SAMPLE,
                           "the class %s is unknown to the file of source.classes", text);
    }
    while (reader->category_count <= *number) {
        snprintf(text, sizeof text, "%lld", (long long)reader->category_count);
        FL_TRY(add_category(reader, text, true, err));
    }
    return FL_OK;
}

static fl_status read_class(box_reader *reader, fl_bytes value, int64_t *number, fl_error *err)
{
    if (fl_json_is_null(value))
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "its class is null");
    class_spelling spelling = starts_with(value, '"') ? CLASSES_BY_NAME : CLASSES_BY_NUMBER;
    if (reader->spelling == CLASSES_UNSEEN)
        FL_TRY(start_classes(reader, spelling, err));
    if (spelling != reader->spelling)
        return fl_fail(err, FL_ERR_VALUE, "'%s' has both names and numbers",
                       name_of(reader->table, reader->columns->classes).text);
    return spelling == CLASSES_BY_NAME ? read_class_name(reader, value, number, err)
                                       : read_class_number(reader, value, number, err);
}

static fl_status read_box(box_reader *reader, fl_bytes value, fl_box *box, fl_error *err)
{
    double v[4];
    if (starts_with(value, '['))
        FL_TRY(split_list(value, &reader->values, &reader->scratch, err));
    if (!starts_with(value, '[') || item_count(&reader->values) != FL_COUNT(v))
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "its box is %.*s, and not a list of four numbers",
                       (int)FL_MIN(value.size, 60), (const char *)value.data);
    for (size_t i = 0; i < FL_COUNT(v); i++) {
        FL_TRY(read_number(item_at(&reader->values, i), &v[i], err));
        reader->largest_value = FL_MAX(reader->largest_value, v[i]);
    }
    fl_source_box_format format = reader->table->builder->opts->box_format;
    *box = format == FL_BOXES_XYXY ? (fl_box){v[0], v[1], v[2], v[3]}
           : format == FL_BOXES_XYWH
               ? (fl_box){v[0], v[1], v[0] + v[2], v[1] + v[3]}
               : (fl_box){v[0] - v[2] / 2, v[1] - v[3] / 2, v[0] + v[2] / 2, v[1] + v[3] / 2};
    reader->box_count++;
    reader->inverted_count += box->x2 < box->x1 || box->y2 < box->y1;
    return FL_OK;
}

static bool is_true(fl_bytes value)
{
    return starts_with(value, 't') || starts_with(value, '1');
}

static fl_status read_objects(box_reader *reader, int64_t row, fl_annotation_place place,
                              fl_error *err)
{
    const fl_table *table = reader->table;
    const fl_object_list lists[] = {reader->columns->boxes, reader->columns->classes};
    fl_buffer *const items[] = {&reader->boxes, &reader->labels};
    for (size_t i = 0; i < FL_COUNT(lists); i++)
        if (read_list(table, lists[i], row, items[i], &reader->scratch, err) != FL_OK)
            return fl_error_context(err, "%s", name_of(table, lists[i]).text);
    size_t count = item_count(&reader->boxes);
    if (count != item_count(&reader->labels))
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "it has %zu boxes but %zu classes", count,
                       item_count(&reader->labels));
    FL_TRY(read_list(table, reader->columns->crowds, row, &reader->crowds, &reader->scratch, err));
    reader->objects.size = 0;
    for (size_t i = 0; i < count; i++) {
        fl_parsed_object parsed = {.place = place};
        parsed.object.is_crowd =
            i < item_count(&reader->crowds) && is_true(item_at(&reader->crowds, i));
        if (read_box(reader, item_at(&reader->boxes, i), &parsed.object.box, err) != FL_OK ||
            read_class(reader, item_at(&reader->labels, i), &parsed.object.label, err) != FL_OK)
            return fl_error_context(err, "object %zu", i);
        FL_TRY(fl_buffer_append(&reader->objects, &parsed, sizeof parsed, err));
    }
    return FL_OK;
}

/* -1 if there is none. */
static int find_typed_column(const fl_table *table, const char *name, fl_cell_type type)
{
    for (int i = 0; i < fl_table_column_count(table); i++) {
        const fl_table_column *column = fl_table_column_at(table, i);
        if (strcasecmp(column->name, name) == 0 && column->type == type && !column->omission)
            return i;
    }
    return -1;
}

static fl_bytes cell_of(const box_reader *reader, int column, int64_t row)
{
    return column < 0 ? (fl_bytes){0}
                      : fl_table_text(fl_table_column_at(reader->table, column), row);
}

/* pandas makes reals of integers if one of them is missing. */
static int find_number_column(const fl_table *table, const char *name)
{
    int column = find_typed_column(table, name, FL_CELLS_INTEGER);
    return column >= 0 ? column : find_typed_column(table, name, FL_CELLS_REAL);
}

/* Gives -1 unless the cell holds a whole number. A long double has room for any int64_t. */
static int64_t integer_in(const box_reader *reader, int column, int64_t row)
{
    fl_bytes cell = cell_of(reader, column, row);
    long double number = cell.data ? strtold((const char *)cell.data, NULL) : -1;
    return number == truncl(number) && fabsl(number) <= INT64_MAX ? (int64_t)number : -1;
}

static fl_annotation describe_image(const box_reader *reader, int64_t row)
{
    fl_annotation annotation = {.is_in_shares = reader->table->builder->opts->box_coordinates ==
                                                FL_BOXES_IN_SHARES,
                                .count = (int)(reader->objects.size / sizeof(fl_parsed_object))};
    if (reader->has_text_ids)
        annotation.text_id = cell_of(reader, reader->id_column, row);
    else
        annotation.image_id =
            reader->id_column < 0 ? row : integer_in(reader, reader->id_column, row);
    int64_t width = integer_in(reader, reader->width_column, row);
    int64_t height = integer_in(reader, reader->height_column, row);
    if (FL_MIN(width, height) > 0 && FL_MAX(width, height) <= FL_MAX_COORDINATE)
        annotation.size = (fl_size){.height = (int)height, .width = (int)width};
    return annotation;
}

static fl_status add_row(box_reader *reader, int64_t row, bool *is_kept, fl_error *err)
{
    const fl_table_part *part = fl_table_part_of(reader->table, row);
    fl_annotation_place place = {*part->name ? part->name : reader->table->builder->opts->path,
                                 "row", row - part->first_row};
    fl_error failure;
    fl_status status = read_objects(reader, row, place, &failure);
    if (status == FL_ERR_BAD_SAMPLE)
        return fl_annotator_report(&reader->annotator, FL_PROBLEM_BAD_IMAGE, place, err, "%s",
                                   failure.message);
    if (status != FL_OK) {
        *err = failure;
        return fl_table_fail_at(reader->table, row, err);
    }
    fl_parsed_image image = {.annotation = describe_image(reader, row),
                             .objects = (const fl_parsed_object *)reader->objects.data};
    return fl_annotator_add_image(&reader->annotator, &image, is_kept, err);
}

/* A wrong option would misplace every box, so what shows one is refused. */
static fl_status check_options(const box_reader *reader, fl_error *err)
{
    enum { LARGEST_SHARE = 2 }; /* which leaves room for boxes that overhang */
    const fl_source_opts *opts = reader->table->builder->opts;
    bool look_like_shares = reader->largest_value <= LARGEST_SHARE;
    if (reader->box_count > 0 && look_like_shares && opts->box_coordinates == FL_BOXES_UNSTATED)
        return fl_fail(err, FL_ERR_VALUE,
                       "no box has a number above %g, so they may be shares of the images' sides; "
                       "set source.box_coordinates to shares or to pixels",
                       reader->largest_value);
    if (!look_like_shares && opts->box_coordinates == FL_BOXES_IN_SHARES)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.box_coordinates is shares, which go from 0 to 1, but a box has %g",
                       reader->largest_value);
    if (opts->box_format == FL_BOXES_XYXY && reader->inverted_count > 1 + reader->box_count / 20)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.box_format is xyxy, but %lld of %lld boxes end before they start, "
                       "so they may be xywh or cxcywh",
                       (long long)reader->inverted_count, (long long)reader->box_count);
    return FL_OK;
}

static fl_status add_rows(box_reader *reader, bool *is_kept, fl_error *err)
{
    const fl_table *table = reader->table;
    const fl_source_opts *opts = table->builder->opts;
    FL_TRY(fl_annotator_start(&reader->annotator, table->builder, err));
    FL_TRY(fl_annotator_set_format(&reader->annotator,
                                   (fl_annotation_format){.has_text_ids = reader->has_text_ids},
                                   (fl_texts){0}, err));
    for (int64_t row = 0; row < table->rows; row++)
        FL_TRY(add_row(reader, row, &is_kept[row], err));
    if (reader->spelling == CLASSES_UNSEEN)
        FL_TRY(start_classes(reader, CLASSES_BY_NUMBER, err));
    FL_TRY(fl_annotator_refuse_if_all_wrong(&reader->annotator, err));
    FL_TRY(check_options(reader, err));
    if (reader->spelling == CLASSES_BY_NAME && reader->named.count + opts->classes.count == 0)
        fl_log_warning(table->log,
                       "%s: the classes are the %lld names that occur in '%s', sorted, so a split "
                       "that lacks one would get other labels; list them in source.classes",
                       opts->path, (long long)reader->category_count,
                       name_of(table, reader->columns->classes).text);
    return fl_annotator_finish(&reader->annotator, table->log, err);
}

fl_status fl_table_add_boxes(const fl_table *table, const fl_box_columns *columns, bool *is_kept,
                             fl_error *err)
{
    int text_ids = find_typed_column(table, "image_id", FL_CELLS_TEXT);
    box_reader reader = {.table = table,
                         .columns = columns,
                         .has_text_ids = text_ids >= 0,
                         .id_column =
                             text_ids >= 0 ? text_ids : find_number_column(table, "image_id"),
                         .width_column = find_number_column(table, "width"),
                         .height_column = find_number_column(table, "height")};
    fl_status status = add_rows(&reader, is_kept, err);
    fl_annotator_free(&reader.annotator);
    fl_classes_free(&reader.classes);
    fl_buffer *const buffers[] = {&reader.boxes,   &reader.labels,  &reader.crowds, &reader.values,
                                  &reader.objects, &reader.scratch, &reader.name};
    for (size_t i = 0; i < FL_COUNT(buffers); i++)
        fl_buffer_free(buffers[i]);
    return status;
}

/* Removing samples */

static void remove_items(fl_buffer *items, size_t item_size, const bool *is_kept)
{
    size_t used = 0;
    for (size_t row = 0; row < items->size / item_size; row++) {
        if (!is_kept[row])
            continue;
        memmove(items->data + used, items->data + row * item_size, item_size);
        used += item_size;
    }
    items->size = used;
}

static void remove_values(fl_column_builder *column, const bool *is_kept)
{
    uint64_t *ends = (uint64_t *)column->ends.data, start = 0, used = 0;
    for (size_t row = 0; row < column->ends.size / sizeof *ends; row++) {
        uint64_t size = is_kept[row] ? ends[row] - start : 0;
        if (size > 0)
            memmove(column->texts.data + used, column->texts.data + start, size);
        start = ends[row];
        ends[row] = used += size;
    }
    column->texts.size = used;
    remove_items(&column->ends, sizeof *ends, is_kept);
    remove_items(&column->extents, sizeof(fl_extent), is_kept);
}

void fl_table_remove_samples(const fl_table *table, const bool *is_kept)
{
    fl_builder *builder = table->builder;
    remove_items(&builder->labels, sizeof(int64_t), is_kept);
    remove_values(&builder->images, is_kept);
    remove_values(&builder->masks, is_kept);
    for (int i = 0; i < builder->field_count; i++)
        remove_values(&builder->fields[i], is_kept);
}
