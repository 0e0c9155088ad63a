/* Several texts in one inline cell, such as the captions of an image.
 *
 * The cell is the byte FF and then a JSON array of strings. UTF-8 never has that byte, so a caption
 * that merely looks like a list is not taken for one. The mark is in the cell and not in its
 * column, because one column may have single texts too, as when it unites several datasets. */
#pragma once

#include "kernels/base/buffer.h"

/* How many texts the cell has, nulls aside, or -1 if it is no such list. */
int64_t fl_text_list_count(fl_bytes cell);

/* The JSON array of a list, or else the cell as it is. */
fl_bytes fl_text_list_unmark(fl_bytes cell);

/* If the JSON `value` is an array of strings and nulls, replaces it by its cell, in `scratch`. */
fl_status fl_text_list_mark(fl_bytes *value, fl_buffer *scratch, fl_error *err);

/* Appends a text of any bytes to the list in `cell`, which starts empty. It is a whole cell after
 * each call, and holds no NUL. */
fl_status fl_text_list_add(fl_buffer *cell, fl_bytes text, fl_error *err);
