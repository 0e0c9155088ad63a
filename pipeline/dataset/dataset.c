/* What an open dataset tells of its samples. opening.c opens one. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/dataset/dataset_private.h"
#include "pipeline/dataset/listing/pair_columns.h"
#include "pipeline/dataset/selection/values.h"
#include "pipeline/dataset/sizes/image_sizes.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"
#include "pipeline/support/url.h"

/* The whole */

const char *fl_dataset_name(const fl_dataset *dataset)
{
    return fl_source_name(dataset->opts);
}

int64_t fl_dataset_size(const fl_dataset *dataset)
{
    return dataset->selection.count;
}

int64_t fl_dataset_listed_size(const fl_dataset *dataset)
{
    return dataset->listing.size;
}

int64_t fl_dataset_listed_index(const fl_dataset *dataset, int64_t index)
{
    assert(index >= 0 && index < dataset->selection.count);
    return fl_selection_row(dataset->selection, index);
}

const fl_listing *fl_dataset_listing(const fl_dataset *dataset)
{
    return &dataset->listing;
}

const fl_source_opts *fl_dataset_opts(const fl_dataset *dataset)
{
    return dataset->opts;
}

bool fl_dataset_is_saved(const fl_dataset *dataset)
{
    return dataset->is_saved;
}

int fl_dataset_mixture(const fl_dataset *dataset, const fl_mixed_part **parts)
{
    *parts = dataset->mixture;
    return dataset->mixed_count;
}

int64_t fl_dataset_faults(const fl_dataset *dataset)
{
    return dataset->listing.faults;
}

uint64_t fl_dataset_fingerprint(const fl_dataset *dataset)
{
    return dataset->fingerprint;
}

uint64_t fl_dataset_former_fingerprint(const fl_dataset *dataset)
{
    return dataset->former_fingerprint;
}

const char *fl_dataset_correction(const fl_dataset *dataset)
{
    return *dataset->listing.correction ? dataset->listing.correction : NULL;
}

fl_texts fl_dataset_classes(const fl_dataset *dataset)
{
    return dataset->listing.classes;
}

const fl_annotations *fl_dataset_annotations(const fl_dataset *dataset)
{
    return dataset->listing.annotations.column > 0 ? &dataset->listing.annotations : NULL;
}

fl_status fl_dataset_class_count(const fl_dataset *dataset, int64_t *count, fl_error *err)
{
    enum { MAX_CLASSES = 1 << 24 };
    int64_t largest = dataset->listing.largest_label;
    if (largest >= MAX_CLASSES)
        return fl_fail(err, FL_ERR_VALUE, "the label %lld is over the limit of %d classes",
                       (long long)largest, MAX_CLASSES);
    *count = largest + 1;
    return FL_OK;
}

/* Columns */

static const fl_listing_column *column_at(const fl_dataset *dataset, int column)
{
    assert(column >= 0 && column < dataset->listing.column_count);
    return &dataset->listing.columns[column];
}

int fl_dataset_column_count(const fl_dataset *dataset)
{
    return dataset->listing.column_count;
}

int fl_dataset_find_column(const fl_dataset *dataset, fl_column_role role)
{
    assert(role != FL_COLUMN_FIELD);
    for (int i = 0; i < dataset->listing.column_count; i++)
        if (dataset->listing.columns[i].role == role)
            return i;
    return FL_NO_COLUMN;
}

fl_column fl_dataset_column(const fl_dataset *dataset, int column)
{
    const fl_listing_column *c = column_at(dataset, column);
    if (c->role != FL_COLUMN_LABEL)
        return (fl_column){.name = c->name,
                           .is_reference = c->encoding != FL_ENCODING_TEXT,
                           .type = c->type && *c->type ? c->type : NULL};
    return (fl_column){.name = c->name,
                       .is_numeric = true,
                       .format = {c->width > 0 ? FL_FLOAT32 : FL_INT64, c->width}};
}

fl_field_source fl_dataset_field_source(const fl_dataset *dataset, int field)
{
    assert(field >= 0 && field < dataset->opts->field_count);
    return dataset->field_sources[field];
}

/* A heading or a whole suffix comes first, and else a list column's number or the longest suffix
 * that a key follows. */
fl_field_source fl_dataset_find_source(const fl_listing *listing, const char *from)
{
    fl_field_source source = {.column = FL_NO_COLUMN};
    size_t longest = 0;
    int64_t number;
    bool is_number = fl_text_to_count(from, &number) && number > 0;
    int exact = fl_listing_find_inline(listing, from); /* a table may have both Fold and fold */
    for (int i = 0; i < listing->column_count; i++) {
        const fl_listing_column *column = &listing->columns[i];
        size_t length = strlen(column->name);
        if (column->role != FL_COLUMN_FIELD)
            continue;
        const char *key = column->suffix && *column->suffix ? column->suffix : NULL;
        if (strcasecmp(column->name, from) == 0 && (exact < 0 || exact == i))
            return (fl_field_source){.column = i, .key = key};
        bool may_have_keys =
            column->encoding == FL_ENCODING_TEXT ? column->type && *column->type : !key;
        if (is_number && column->number == number) {
            source.column = i;
        } else if (may_have_keys && length > longest && strncmp(column->name, from, length) == 0 &&
                   from[length] == '.') {
            source = (fl_field_source){.column = i, .key = from + length + 1};
            longest = length;
        }
    }
    return source;
}

fl_field_source fl_dataset_find_field(const fl_listing *listing, const fl_field_opts *field)
{
    int own = field->is_pair ? fl_pair_column_find(listing, field->name) : FL_NO_COLUMN;
    return own != FL_NO_COLUMN ? (fl_field_source){.column = own}
                               : fl_dataset_find_source(listing, field->from);
}

fl_status fl_dataset_refuse_column(const fl_dataset *dataset, fl_error *err)
{
    const fl_listing *listing = &dataset->listing;
    fl_error_append(err, ", but the %s",
                    dataset->is_saved ? "listing was made with" : "source has");
    int count = 0;
    for (const fl_listing_column *c = listing->columns;
         c < listing->columns + listing->column_count; c++)
        if (c->role == FL_COLUMN_FIELD && !fl_values_are_a_copy(c) && !fl_image_sizes_are_in(c))
            fl_error_append(err, "%s '%.40s'", count++ > 0 ? "," : " only", c->name);
    if (!dataset->is_saved)
        return fl_error_append(err, "%s", count ? "" : " no further columns");
    return fl_error_append(err, "%s; make it again with `feedline index`",
                           count ? "" : "out fields");
}

/* Values */

fl_status fl_dataset_verify(const fl_dataset *dataset, int64_t index, fl_error *err)
{
    return fl_listing_check_row(&dataset->listing, fl_dataset_listed_index(dataset, index), err);
}

fl_bytes fl_dataset_value(const fl_dataset *dataset, int column, int64_t index)
{
    const fl_listing_column *c = column_at(dataset, column);
    int64_t row = fl_dataset_listed_index(dataset, index);
    if (c->role == FL_COLUMN_LABEL)
        return (fl_bytes){fl_listing_label(&dataset->listing, row), fl_listing_row_size(c)};
    assert(c->encoding == FL_ENCODING_TEXT);
    return fl_listing_text(&dataset->listing, column, row);
}

char *fl_dataset_derive_name(const fl_dataset *dataset, int column, int64_t index,
                             char name[PATH_MAX + 1])
{
    const fl_listing_column *c = column_at(dataset, column);
    assert(c->encoding == FL_ENCODING_DERIVED);
    fl_bytes text = fl_listing_text(&dataset->listing, FL_COLUMN_IMAGE,
                                    fl_dataset_listed_index(dataset, index));
    char image[PATH_MAX + 1];
    *(char *)mempcpy(image, text.data, FL_MIN(text.size, PATH_MAX)) = '\0';
    const char *place = fl_name_within_folder(image);
    snprintf(name, PATH_MAX + 1, "%.*s%s", (int)fl_name_stem_length(place), place, c->suffix);
    return name;
}

char *fl_dataset_locate(const fl_dataset *dataset, int column, int64_t index, char *out,
                        size_t out_size)
{
    const fl_listing *listing = &dataset->listing;
    const fl_listing_column *c = column_at(dataset, column);
    int64_t row = fl_dataset_listed_index(dataset, index);
    assert(fl_dataset_column(dataset, column).is_reference);
    if (!fl_listing_is_readable(listing)) {
        snprintf(out, out_size, "sample %lld", (long long)row);
        return out;
    }
    bool is_derived = c->encoding == FL_ENCODING_DERIVED;
    fl_bytes text = fl_listing_text(listing, is_derived ? FL_COLUMN_IMAGE : column, row);
    if (!text.data)
        return fl_dataset_path(dataset, index, out, out_size);
    char name[PATH_MAX + 1]; /* a path cut to fit is still one that storage refuses */
    size_t length = FL_MIN(text.size, sizeof name - 1);
    *(char *)mempcpy(name, text.data, length) = '\0';
    if (is_derived) {
        fl_name_join(c->root, fl_dataset_derive_name(dataset, column, index, name), out, out_size);
    } else if (c->encoding == FL_ENCODING_MEMBER) {
        const fl_container *container =
            &listing->containers[fl_listing_extent(listing, column, row).container];
        if (container->type == &fl_container_folder)
            fl_name_join(container->path, name, out, out_size);
        else
            snprintf(out, out_size, "%s:%s%s", container->path, c->root, name);
    } else {
        fl_name_join(c->root, name, out, out_size);
    }
    return out;
}

char *fl_dataset_path(const fl_dataset *dataset, int64_t index, char *out, size_t out_size)
{
    fl_url_redact(fl_dataset_locate(dataset, FL_COLUMN_IMAGE, index, out, out_size));
    return out;
}

bool fl_dataset_seems_remote(const fl_dataset *dataset)
{
    enum { GAPS = 32 };
    char path[PATH_MAX];
    for (int column = 0; column < dataset->listing.column_count; column++)
        for (int i = 0; i <= GAPS && fl_dataset_column(dataset, column).is_reference; i++) {
            int64_t index = (fl_dataset_size(dataset) - 1) * i / GAPS;
            if (fl_is_url(fl_dataset_locate(dataset, column, index, path, sizeof path)))
                return true;
        }
    return false;
}

bool fl_dataset_lists_value(const fl_dataset *dataset, int column, int64_t index)
{
    return column_at(dataset, column)->role != FL_COLUMN_FIELD ||
           !fl_listing_is_readable(&dataset->listing) ||
           fl_listing_text(&dataset->listing, column, fl_dataset_listed_index(dataset, index)).data;
}

bool fl_dataset_image_size(const fl_dataset *dataset, int64_t index, fl_size *size)
{
    if (dataset->size_column > 0)
        return fl_image_size_decode(fl_dataset_value(dataset, dataset->size_column, index), size);
    const fl_annotations *annotations = fl_dataset_annotations(dataset);
    if (!annotations)
        return false;
    *size = fl_annotation_size(fl_dataset_value(dataset, annotations->column, index));
    return size->height > 0 && size->width > 0;
}

int64_t fl_dataset_distance(const fl_dataset *dataset, int64_t index, int64_t other)
{
    const fl_listing *listing = &dataset->listing;
    if (column_at(dataset, FL_COLUMN_IMAGE)->encoding != FL_ENCODING_MEMBER ||
        !fl_listing_is_readable(listing))
        return 0;
    fl_extent a =
        fl_listing_extent(listing, FL_COLUMN_IMAGE, fl_dataset_listed_index(dataset, index));
    fl_extent b =
        fl_listing_extent(listing, FL_COLUMN_IMAGE, fl_dataset_listed_index(dataset, other));
    if (a.container != b.container)
        return INT64_MAX;
    return (int64_t)(FL_MAX(a.offset, b.offset) - FL_MIN(a.offset, b.offset));
}

fl_label_format fl_dataset_label_format(const fl_dataset *dataset)
{
    return fl_dataset_column(dataset, FL_COLUMN_LABEL).format;
}

void fl_dataset_label(const fl_dataset *dataset, int64_t index, void *label)
{
    fl_bytes value = fl_dataset_value(dataset, FL_COLUMN_LABEL, index);
    memcpy(label, value.data, value.size);
}
