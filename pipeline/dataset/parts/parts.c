#include "pipeline/dataset/parts/parts.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/listing/pair_columns.h"
#include "pipeline/dataset/selection/values.h"
#include "pipeline/storage/names.h"

struct fl_parts {
    fl_builder *builder;
    const fl_log *log;
    int count;
    fl_open_part open[FL_MAX_PARTS];
    fl_listing_part described[FL_MAX_PARTS];
    int32_t first_container[FL_MAX_PARTS]; /* where each part's own start among the builder's */
    size_t first_folder;                   /* and where those for loose files do */
};

/* Opening the parts */

fl_status fl_parts_recognise(const fl_source_opts *opts, fl_path_kind *kind, fl_error *err)
{
    if (opts->path) {
        FL_TRY(fl_layouts_recognise(opts, kind, err));
        if (*kind == FL_PATH_LISTING)
            return FL_OK;
        return fl_fail(err, FL_ERR_VALUE,
                       "source.parts names the dataset too; add this path to the parts, leave it "
                       "out, or set source.parts to null");
    }
    for (int i = 0; i < opts->part_count; i++) {
        fl_source_opts part = opts->parts[i];
        part.storage = opts->storage;
        if (fl_layouts_recognise(&part, kind, err) != FL_OK)
            return fl_error_context(err, "%s", part.path);
    }
    *kind = FL_PATH_FOLDER;
    return FL_OK;
}

/* NULL if the part lacks that field of the whole, or else what it has in its place. Selectors come
 * after the declared fields, and are the same for every part. */
static const fl_field_opts *field_in_part(const fl_source_opts *whole, int part, int field)
{
    const fl_source_opts *own = &whole->parts[part];
    const fl_field_opts *found = field < own->field_count ? own->fields : whole->fields;
    return found[field].from ? &found[field] : NULL;
}

static fl_status open_part(fl_parts *parts, int position, fl_error *err)
{
    const fl_source_opts *whole = parts->builder->opts;
    fl_source_opts *opts = &parts->open[position].opts;
    fl_field_opts *fields =
        fl_arena_alloc(&parts->builder->arena, whole->field_count * sizeof *fields);
    if (!fields)
        return fl_fail_memory(err);
    *opts = whole->parts[position];
    opts->storage = whole->storage;
    opts->decode = whole->decode;
    opts->fields = fields;
    opts->field_count = 0;
    for (int i = 0; i < whole->field_count; i++) {
        const fl_field_opts *field = field_in_part(whole, position, i);
        if (field)
            fields[opts->field_count++] = *field;
    }
    /* A saved listing has its labels already, so what the whole says of them is left to uniting. */
    fl_path_kind kind;
    if (fl_layouts_recognise(opts, &kind, err) != FL_OK)
        return fl_error_context(err, "%s", opts->path);
    if (kind == FL_PATH_LISTING && !opts->has_own_classes)
        opts->classes = opts->class_columns = opts->class_ids = (fl_texts){0};
    if (kind == FL_PATH_LISTING && whole->label_type == FL_LABELS_INTEGER)
        opts->label_type = FL_LABELS_AUTO;
    return fl_dataset_open(opts, parts->log, &parts->open[position].dataset, err);
}

/* Containers */

static fl_status add_containers(fl_parts *parts, fl_error *err)
{
    fl_builder *builder = parts->builder;
    for (int i = 0; i < parts->count; i++) {
        const fl_dataset *dataset = parts->open[i].dataset;
        const fl_listing *listing = fl_dataset_listing(dataset);
        parts->first_container[i] = (int32_t)fl_builder_container_count(builder);
        if (listing->container_count > 0)
            FL_TRY(fl_buffer_append(&builder->containers, listing->containers,
                                    listing->container_count * sizeof(fl_container), err));
        builder->covers_lengths |= listing->covers_lengths;
        builder->has_twin_shards |= listing->has_twin_shards;
        for (int k = 0; k < i; k++)
            builder->has_twin_shards |=
                fl_dataset_fingerprint(parts->open[k].dataset) == fl_dataset_fingerprint(dataset);
    }
    parts->first_folder = fl_builder_container_count(builder);
    return FL_OK;
}

static size_t length_without_last_slash(const char *folder)
{
    size_t length = strlen(folder);
    return length - (length > 1 && folder[length - 1] == '/');
}

/* Parts with one root get one container, by which a split knows a file that both name. */
static fl_status find_folder(fl_parts *parts, const char *root, int32_t *position, fl_error *err)
{
    fl_builder *builder = parts->builder;
    size_t count = fl_builder_container_count(builder), length = length_without_last_slash(root);
    for (*position = (int32_t)parts->first_folder; (size_t)*position < count; ++*position) {
        const char *other = fl_builder_container(builder, *position)->path;
        if (length_without_last_slash(other) == length && strncmp(other, root, length) == 0)
            return FL_OK;
    }
    fl_container folder = {.type = &fl_container_folder, .path = root};
    return fl_buffer_append(&builder->containers, &folder, sizeof folder, err);
}

/* Columns */

/* Gives a reference's name as a column without a root has it; NULL if the value is absent. */
static const char *name_reference(const fl_dataset *dataset, int column, int64_t index,
                                  char name[PATH_MAX + 1])
{
    const fl_listing *listing = fl_dataset_listing(dataset);
    const fl_listing_column *c = &listing->columns[column];
    if (c->encoding == FL_ENCODING_DERIVED)
        return fl_dataset_derive_name(dataset, column, index, name);
    int64_t row = fl_dataset_listed_index(dataset, index);
    fl_bytes text = fl_listing_text(listing, column, row);
    if (!text.data)
        return NULL;
    bool is_packed = c->encoding == FL_ENCODING_MEMBER &&
                     listing->containers[fl_listing_extent(listing, column, row).container].type !=
                         &fl_container_folder;
    size_t start = is_packed ? strnlen(c->root, PATH_MAX) : 0;
    *(char *)mempcpy(mempcpy(name, c->root, start), text.data,
                     FL_MIN(text.size, PATH_MAX - start)) = '\0';
    return name;
}

static fl_status add_references(fl_parts *parts, int position, int column,
                                fl_column_builder *united, fl_error *err)
{
    const fl_dataset *dataset = parts->open[position].dataset;
    const fl_listing *listing = fl_dataset_listing(dataset);
    bool has_members = listing->columns[column].encoding == FL_ENCODING_MEMBER;
    fl_extent extent = {0};
    if (!has_members)
        FL_TRY(find_folder(parts, listing->columns[column].root, &extent.container, err));
    for (int64_t i = 0; i < fl_dataset_size(dataset); i++) {
        if (has_members) {
            extent = fl_listing_extent(listing, column, fl_dataset_listed_index(dataset, i));
            extent.container += parts->first_container[position];
        }
        char buffer[PATH_MAX + 1];
        const char *name = name_reference(dataset, column, i, buffer);
        if (column == FL_COLUMN_IMAGE)
            FL_TRY(fl_builder_add(parts->builder, name, FL_NO_LABEL, err));
        else
            FL_TRY(fl_column_builder_add(united, name, err));
        FL_TRY(fl_buffer_append(&united->extents, &extent, sizeof extent, err));
    }
    return FL_OK;
}

static fl_status add_images_and_masks(fl_parts *parts, fl_error *err)
{
    const fl_open_part *first = parts->open;
    bool has_masks = fl_dataset_find_column(first->dataset, FL_COLUMN_MASK) != FL_NO_COLUMN;
    for (int i = 0; i < parts->count; i++) {
        const fl_open_part *part = &parts->open[i];
        int masks = fl_dataset_find_column(part->dataset, FL_COLUMN_MASK);
        if ((masks != FL_NO_COLUMN) != has_masks)
            return fl_fail(err, FL_ERR_VALUE,
                           "%s has masks, but %s has none; give every part `masks` or "
                           "`mask_column`, or none",
                           (has_masks ? first : part)->opts.path,
                           (has_masks ? part : first)->opts.path);
        FL_TRY(add_references(parts, i, FL_COLUMN_IMAGE, &parts->builder->images, err));
        if (has_masks)
            FL_TRY(add_references(parts, i, masks, &parts->builder->masks, err));
    }
    return FL_OK;
}

static fl_field_source find_in_part(const fl_parts *parts, int position, int field)
{
    const fl_field_opts *own = field_in_part(parts->builder->opts, position, field);
    if (!own)
        return (fl_field_source){.column = FL_NO_COLUMN};
    return fl_dataset_find_field(fl_dataset_listing(parts->open[position].dataset), own);
}

/* A column is either inline or of references, and has one key. So a field stays where it lies only
 * if it is stored alike in all the parts that have it. Otherwise its values are read now. */
static void choose_encoding(const fl_parts *parts, int field, fl_column_builder *united)
{
    bool is_first = true;
    for (int i = 0; i < parts->count; i++) {
        fl_field_source source = find_in_part(parts, i, field);
        if (source.column == FL_NO_COLUMN)
            continue;
        const char *key = source.key ? source.key : "";
        united->is_inline =
            !fl_dataset_column(parts->open[i].dataset, source.column).is_reference ||
            (!is_first && strcmp(key, united->suffix) != 0);
        united->suffix = united->is_inline ? NULL : key;
        if (united->is_inline)
            return;
        is_first = false;
    }
}

static fl_status add_absent_values(fl_column_builder *united, int64_t count, fl_error *err)
{
    for (int64_t i = 0; i < count; i++) {
        FL_TRY(fl_column_builder_add(united, NULL, err));
        if (!united->is_inline)
            FL_TRY(fl_buffer_append(&united->extents, &(fl_extent){0}, sizeof(fl_extent), err));
    }
    return FL_OK;
}

static bool has_unchecked_partners(const fl_parts *parts, int field)
{
    for (int i = 0; i < parts->count; i++) {
        int column = find_in_part(parts, i, field).column;
        const fl_listing *listing = fl_dataset_listing(parts->open[i].dataset);
        if (column != FL_NO_COLUMN && fl_column_is_unchecked_pair(&listing->columns[column]))
            return true;
    }
    return false;
}

/* The column is named by the `from` of the whole, whatever the parts take it from. */
static fl_status add_field(fl_parts *parts, int field, fl_error *err)
{
    const fl_source_opts *whole = parts->builder->opts;
    fl_column_builder *united;
    if (whole->fields[field].is_pair)
        FL_TRY(fl_pair_column_add(parts->builder, whole->fields[field].name,
                                  has_unchecked_partners(parts, field), &united, err));
    else if (fl_builder_find_field(parts->builder, whole->fields[field].from) >= 0)
        return FL_OK;
    else
        FL_TRY(fl_builder_add_inline(parts->builder, whole->fields[field].from, &united, err));
    if (!whole->fields[field].selector_of)
        choose_encoding(parts, field, united);
    for (int i = 0; i < parts->count; i++) {
        fl_values_reading reading = {.dataset = parts->open[i].dataset,
                                     .field = field_in_part(whole, i, field),
                                     .source = find_in_part(parts, i, field),
                                     .log = parts->log};
        if (!reading.field)
            FL_TRY(add_absent_values(united, fl_dataset_size(reading.dataset), err));
        else if (!united->is_inline)
            FL_TRY(add_references(parts, i, reading.source.column, united, err));
        else if (fl_values_copy(reading, united, err) != FL_OK)
            return fl_error_context(err, "%s", parts->open[i].opts.path);
    }
    return FL_OK;
}

/* Whether every part is a typed table with such a column, and not as its label. A label's numbers
 * mean something only within their part. */
static bool is_common(const fl_parts *parts, const fl_listing_column *column)
{
    for (int i = 0; i < parts->count; i++) {
        const fl_listing *listing = fl_dataset_listing(parts->open[i].dataset);
        int found = fl_listing_find_inline(listing, column->name);
        if (found < 0 || !*column->type || strcmp(listing->columns[found].type, column->type) != 0)
            return false;
        for (int k = 0; k < listing->label_headings.count; k++)
            if (strcmp(listing->label_headings.at[k], column->name) == 0)
                return false;
    }
    return true;
}

/* Such columns are fields without being declared, also in the whole. */
static fl_status add_common_column(fl_parts *parts, const fl_listing_column *column, fl_error *err)
{
    fl_builder *builder = parts->builder;
    for (fl_column_builder *c = builder->fields; c < builder->fields + builder->field_count; c++)
        if (strcmp(c->name, column->name) == 0) {
            c->type = c->is_inline ? column->type : NULL;
            return FL_OK;
        }
    fl_column_builder *united;
    FL_TRY(fl_builder_add_inline(builder, column->name, &united, err));
    united->type = column->type;
    united->is_undeclared = true;
    for (int i = 0; i < parts->count; i++) {
        fl_values_reading reading = {.dataset = parts->open[i].dataset};
        reading.source.column =
            fl_listing_find_inline(fl_dataset_listing(reading.dataset), column->name);
        FL_TRY(fl_values_copy(reading, united, err));
    }
    return FL_OK;
}

/* The whole */

/* Rounded, so that the weights 7 and 3 give exactly the batches of 0.7 and 0.3. */
static float share_of(const fl_source_opts *whole, int position)
{
    double total = 0;
    for (int i = 0; i < whole->part_count; i++)
        total += whole->parts[i].weight;
    return total > 0 ? (float)(whole->parts[position].weight / total) : 0;
}

static fl_status unite(fl_parts *parts, fl_error *err)
{
    fl_builder *builder = parts->builder;
    FL_TRY(add_containers(parts, err));
    FL_TRY(add_images_and_masks(parts, err));
    FL_TRY(fl_parts_unite_annotations(parts->open, parts->count, builder, parts->log, err));
    if (!builder->annotation_column.is_inline)
        FL_TRY(fl_parts_unite_labels(parts->open, parts->count, builder, parts->log, err));
    for (int i = 0; i < builder->opts->field_count; i++)
        FL_TRY(add_field(parts, i, err));
    const fl_listing *first = fl_dataset_listing(parts->open->dataset);
    for (int i = 0; i < first->column_count; i++)
        if (is_common(parts, &first->columns[i]))
            FL_TRY(add_common_column(parts, &first->columns[i], err));
    return FL_OK;
}

fl_status fl_parts_list(fl_builder *builder, const fl_log *log, fl_parts **parts, fl_error *err)
{
    const fl_source_opts *whole = builder->opts;
    assert(whole->part_count > 0 && whole->part_count <= FL_MAX_PARTS);
    fl_parts *p = *parts = calloc(1, sizeof *p);
    if (!p)
        return fl_fail_memory(err);
    p->builder = builder;
    p->log = log;
    p->count = whole->part_count;
    builder->format = whole->format;
    builder->root = "";
    for (int i = 0; i < p->count; i++) {
        FL_TRY(open_part(p, i, err));
        int64_t size = fl_dataset_size(p->open[i].dataset);
        fl_log_line(log, "%s: part %d has %lld samples", whole->parts[i].path, i, (long long)size);
        p->described[i].end = size + (i > 0 ? p->described[i - 1].end : 0);
        p->described[i].share = share_of(whole, i);
        FL_TRY(fl_part_record(&whole->parts[i], &builder->arena, &p->described[i], err));
    }
    fl_status status = unite(p, err);
    for (int i = 0; i < p->count; i++)
        FL_TRY(fl_listing_check_damage(fl_dataset_listing(p->open[i].dataset), err));
    return status;
}

void fl_parts_describe(const fl_parts *parts, fl_listing *view)
{
    view->part_count = parts->count;
    view->parts = parts->described;
    for (int i = 0; i < parts->count; i++)
        view->faults += fl_dataset_faults(parts->open[i].dataset);
}

bool fl_parts_image_size(const fl_parts *parts, int64_t row, fl_size *size)
{
    int part = 0;
    while (parts->described[part].end <= row)
        part++;
    int64_t start = part > 0 ? parts->described[part - 1].end : 0;
    return fl_dataset_image_size(parts->open[part].dataset, row - start, size);
}

void fl_parts_destroy(fl_parts **parts)
{
    for (int i = 0; *parts && i < (*parts)->count; i++)
        fl_dataset_destroy(&(*parts)->open[i].dataset);
    free(*parts);
    *parts = NULL;
}

/* How many of the dataset's samples come from rows before that one. */
static int64_t count_before(const fl_dataset *dataset, int64_t row)
{
    int64_t low = 0, high = fl_dataset_size(dataset);
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (fl_dataset_listed_index(dataset, middle) < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

fl_status fl_parts_mix(const fl_dataset *dataset, const fl_source_opts *opts,
                       fl_mixed_part mixture[FL_MAX_PARTS], int *count, fl_error *err)
{
    const fl_listing *listing = fl_dataset_listing(dataset);
    assert(opts->part_count == 0 || opts->part_count == listing->part_count);
    *count = 0;
    for (int i = 0; i < listing->part_count; i++) {
        const fl_listing_part *part = &listing->parts[i];
        mixture[i] =
            (fl_mixed_part){.path = fl_source_recorded(part->options, "path"),
                            .end = count_before(dataset, part->end),
                            .share = opts->part_count > 0 ? share_of(opts, i) : part->share};
        if (mixture[i].share == 0)
            continue;
        *count = (int)listing->part_count;
        if (mixture[i].end == (i > 0 ? mixture[i - 1].end : 0))
            return fl_fail(err, FL_ERR_VALUE,
                           "the part %s has a weight, but source.where, source.split or "
                           "source.limit leaves none of its samples; give it the weight 0, or move "
                           "that option into the parts",
                           mixture[i].path);
    }
    return FL_OK;
}
