#include "pipeline/dataset/listing/pair_columns.h"

#include <string.h>

#include "pipeline/support/text.h"

#define CHECKED "(pair) "
#define UNCHECKED "(unchecked pair) "

/* The rest of the column's name, or NULL if it does not start so. */
static const char *after(const fl_listing_column *column, const char *prefix)
{
    size_t length = strlen(prefix);
    bool starts_so = column->role == FL_COLUMN_FIELD && column->encoding != FL_ENCODING_TEXT &&
                     strncmp(column->name, prefix, length) == 0;
    return starts_so ? column->name + length : NULL;
}

static const char *field_of(const fl_listing_column *column)
{
    return after(column, after(column, CHECKED) ? CHECKED : UNCHECKED);
}

fl_status fl_pair_column_add(fl_builder *builder, const char *field, bool is_unchecked,
                             fl_column_builder **column, fl_error *err)
{
    const char *name =
        fl_text_format(&builder->arena, "%s%s", is_unchecked ? UNCHECKED : CHECKED, field);
    if (!name)
        return fl_fail_memory(err);
    FL_TRY(fl_builder_add_inline(builder, name, column, err));
    (*column)->is_inline = false;
    return FL_OK;
}

int fl_pair_column_find(const fl_listing *listing, const char *field)
{
    for (int i = 0; i < listing->column_count; i++) {
        const char *name = field_of(&listing->columns[i]);
        if (name && strcmp(name, field) == 0)
            return i;
    }
    return -1;
}

bool fl_column_is_pair(const fl_listing_column *column)
{
    return field_of(column) != NULL;
}

bool fl_column_is_unchecked_pair(const fl_listing_column *column)
{
    return after(column, UNCHECKED) != NULL;
}
