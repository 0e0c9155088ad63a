#include "pipeline/dataset/layouts/annotations/label_text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/text.h"

enum { DOS_END_OF_FILE = 0x1a };

fl_status fl_lines_start(fl_lines *lines, fl_bytes text, fl_arena *arena, fl_error *err)
{
    *lines = (fl_lines){0};
    text.size -= text.size > 0 && text.data[text.size - 1] == DOS_END_OF_FILE;
    if (text.size == 0)
        return FL_OK;
    if (memchr(text.data, '\0', text.size))
        return fl_fail(err, FL_ERR_VALUE, "not plain text; if it is in UTF-16, save it in UTF-8");
    lines->rest = fl_arena_text(arena, (const char *)text.data, text.size);
    return lines->rest ? FL_OK : fl_fail_memory(err);
}

char *fl_lines_next(fl_lines *lines)
{
    char *line = lines->rest;
    if (!line || !*line)
        return NULL;
    size_t length = strcspn(line, "\r\n");
    char *end = line + length;
    lines->rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    lines->number++;
    *end = '\0';
    /* A later line has a mark too where two files were joined. */
    return fl_text_trim(line + fl_text_mark_length(line, length));
}

fl_status fl_label_number(const char *text, double *value, fl_error *err)
{
    char *rest;
    *value = strtod(text, &rest);
    if (rest > text && !*rest && isfinite(*value) && !strpbrk(text, "xX"))
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE, "'%.40s' is no number%s", text,
                   strchr(text, ',') ? "; a number has a decimal point and no comma" : "");
}
