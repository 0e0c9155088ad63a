/* One view of a ragged field while its batch is being made. Its size is known only after the last
 * row, so until then the rows wait here, in the order in which workers brought them. The caller
 * provides the locking. */
#pragma once

#include "stages/fields/field.h"

typedef struct fl_ragged_rows fl_ragged_rows;

/* Every row starts empty. NULL when out of memory. */
fl_ragged_rows *fl_ragged_rows_new(const fl_field *field, int count);
void fl_ragged_rows_destroy(fl_ragged_rows **rows);

/* Empties every row. */
void fl_ragged_rows_clear(fl_ragged_rows *rows);

/* Copies what the field's type has read for a row. */
fl_status fl_ragged_rows_keep(fl_ragged_rows *rows, int row, fl_bytes value, fl_error *err);

/* Of all the rows. */
int64_t fl_ragged_rows_items(const fl_ragged_rows *rows);

/* Row r becomes the items from offsets[r] up to offsets[r + 1], as in Arrow. */
void fl_ragged_rows_write(const fl_ragged_rows *rows, const fl_format *format, fl_size padded,
                          int64_t *offsets, uint8_t *items, size_t item_bytes);
