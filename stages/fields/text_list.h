/* Several texts in one inline cell, such as the captions of an image.
 *
 * The cell is the byte FF and then a JSON array of strings. UTF-8 never has that byte, so a caption
 * that merely looks like a list is not taken for one. The mark is in the cell and not in its
 * column, because one column may have single texts too, as when it unites several datasets. */
#pragma once

#include "kernels/base/buffer.h"

enum { FL_TEXT_LIST_MARK = 0xff };

static inline bool fl_is_text_list(fl_bytes cell)
{
    return cell.size >= 2 && cell.data[0] == FL_TEXT_LIST_MARK && cell.data[1] == '[';
}

/* The cell without its mark, if it has one. */
static inline fl_bytes fl_text_list_unmark(fl_bytes cell)
{
    return fl_is_text_list(cell) ? (fl_bytes){cell.data + 1, cell.size - 1} : cell;
}

/* Appends a text of any bytes to the list in `cell`, which starts empty. It is a whole cell after
 * each call, and holds no NUL. */
fl_status fl_text_list_add(fl_buffer *cell, fl_bytes text, fl_error *err);
