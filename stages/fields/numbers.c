/* The types int64 and float32: one number, or a list of them, written as text.
 *
 * A list stands in brackets, as JSON and Python write it, or is separated by spaces. A comma
 * outside brackets is refused, since 1,500 may be a list, a fraction or fifteen hundred. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "stages/fields/field.h"

enum { MAX_NUMBER_LENGTH = 127, SHOWN_LENGTH = 40 };

typedef struct {
    const char *at, *end;
    bool is_bracketed;
} number_list;

static void trim(number_list *list)
{
    while (list->at < list->end && isspace((unsigned char)*list->at))
        list->at++;
    while (list->at < list->end && isspace((unsigned char)list->end[-1]))
        list->end--;
}

static number_list open_list(fl_bytes value)
{
    number_list list = {(const char *)value.data, (const char *)value.data + value.size};
    trim(&list);
    size_t length = (size_t)(list.end - list.at);
    /* A tuple has a comma. Without one, (5.00) may be how a spreadsheet shows a negative number. */
    list.is_bracketed =
        length >= 2 && ((*list.at == '[' && list.end[-1] == ']') ||
                        (*list.at == '(' && list.end[-1] == ')' && memchr(list.at, ',', length)));
    list.at += list.is_bracketed;
    list.end -= list.is_bracketed;
    trim(&list);
    return list;
}

static bool is_decimal(const char *text)
{
    return text[strspn(text, "0123456789+-.eE")] == '\0';
}

/* A double holds every integer only up to 2^53, so a larger id that was saved as one is refused. */
static const char *parse_int64(const char *text, int64_t *number)
{
    char *rest;
    errno = 0;
    *number = strtoll(text, &rest, 10);
    if (rest > text && !*rest)
        return errno == 0 ? NULL : "is too large for int64; declare the field as text";
    const char *fraction = strchr(text, '.');
    double real = strtod(text, &rest);
    if (rest == text || *rest || !is_decimal(text) || real != floor(real))
        return "is not a whole number";
    if (fabs(real) >= 0x1p53 || strpbrk(text, "eE"))
        return "was saved as a floating-point number, which may have lost digits";
    *number = (int64_t)real;
    /* strtod may have rounded a fraction away. */
    return fraction && strpbrk(fraction, "123456789") ? "is not a whole number" : NULL;
}

static const char *parse_float32(const char *text, float *number)
{
    char *rest;
    *number = (float)strtod(text, &rest);
    if (rest == text || *rest || strpbrk(text, "xX"))
        return "is not a number";
    return isinf(*number) && is_decimal(text) ? "is too large for float32" : NULL;
}

typedef union {
    int64_t integer;
    float real;
} number;

static fl_status take_number(number_list *list, fl_dtype dtype, number *result, fl_error *err)
{
    const char *start = list->at;
    while (list->at < list->end && !isspace((unsigned char)*list->at) &&
           !(list->is_bracketed && *list->at == ','))
        list->at++;
    int length = (int)FL_MIN(list->at - start, MAX_NUMBER_LENGTH + 1);
    trim(list);
    list->at += list->is_bracketed && list->at < list->end && *list->at == ',';
    trim(list);

    char text[MAX_NUMBER_LENGTH + 2];
    memcpy(text, start, length);
    text[length] = '\0';
    const char *digits = !strcasecmp(text, "true") ? "1" : !strcasecmp(text, "false") ? "0" : text;
    const char *problem =
        length > MAX_NUMBER_LENGTH || strlen(text) < (size_t)length ? "is not a number"
        : strchr(text, ',') ? "has a comma; write a decimal point, or a list in brackets"
        : dtype == FL_INT64 ? parse_int64(digits, &result->integer)
                            : parse_float32(digits, &result->real);
    return problem ? fl_fail(err, FL_ERR_BAD_SAMPLE, "'%.*s' %s", SHOWN_LENGTH, text, problem)
                   : FL_OK;
}

/* Appends the numbers to `row` unless that is NULL. `width` is 0 for a number that is no list. */
static fl_status parse(fl_bytes value, fl_dtype dtype, fl_buffer *row, int *width, fl_error *err)
{
    number_list list = open_list(value);
    int count = 0;
    for (; list.at < list.end && count < FL_MAX_FIELD_WIDTH; count++) {
        number next;
        FL_TRY(take_number(&list, dtype, &next, err));
        if (row)
            FL_TRY(fl_buffer_append(row, &next, fl_dtype_size(dtype), err));
    }
    if (count == 0 || list.at < list.end)
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "a list must have 1 to %d numbers",
                       FL_MAX_FIELD_WIDTH);
    *width = count == 1 && !list.is_bracketed ? 0 : count;
    return FL_OK;
}

static fl_status infer_width(fl_field *field, fl_bytes value, fl_error *err)
{
    return parse(value, field->dtype, NULL, &field->width, err);
}

static fl_status read_numbers(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                              fl_error *err)
{
    int width;
    FL_TRY(parse(input->value, field->dtype, row, &width, err));
    /* One number as `missing` fills a whole list. */
    if (width == 0 && input->value.data == field->missing.data)
        for (width = 1; width < field->width; width++)
            FL_TRY(parse(input->value, field->dtype, row, &(int){0}, err));
    if (FL_MAX(width, 1) != FL_MAX(field->width, 1))
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "it has %d numbers, but the first sample has %d",
                       FL_MAX(width, 1), FL_MAX(field->width, 1));
    return FL_OK;
}

const fl_field_type fl_field_int64 = {
    .name = "int64",
    .dtype = FL_INT64,
    .infer = infer_width,
    .read = read_numbers,
};

const fl_field_type fl_field_float32 = {
    .name = "float32",
    .dtype = FL_FLOAT32,
    .infer = infer_width,
    .read = read_numbers,
};
