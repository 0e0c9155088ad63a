/* The type text: UTF-8 of any length, such as a caption.
 *
 * A sample may have several texts, as a list or as the lines of one value, and a row then gets one
 * of them. All of them are checked, so whether a sample is bad does not depend on the draw. */
#include <ctype.h>
#include <utf8proc.h>

#include "stages/fields/field.h"
#include "stages/fields/json_key.h"
#include "stages/fields/text_list.h"

/* The stages count their occurrences from 0, so a field named as a stage still draws apart. */
enum { CHOICE_STREAM = -1, DROP_STREAM = -2 };

static fl_status check_utf8(fl_bytes text, fl_error *err)
{
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t length =
            utf8proc_iterate(text.data + at, (utf8proc_ssize_t)(text.size - at), &character);
        if (length < 0)
            return fl_fail(err, FL_ERR_BAD_SAMPLE,
                           "byte %zu is not UTF-8; save it as UTF-8, or declare the field as bytes",
                           at + 1);
        at += (size_t)length;
    }
    return FL_OK;
}

static fl_bytes appended_since(const fl_buffer *row, size_t start)
{
    return (fl_bytes){fl_buffer_value(row).data + start, row->size - start};
}

/* Takes the next line that is not blank off `rest`. Its data is NULL if there is none. */
static fl_bytes take_line(fl_bytes *rest)
{
    while (rest->size > 0) {
        fl_bytes line = {rest->data, 0};
        bool is_blank = true;
        for (; line.size < rest->size; line.size++) {
            uint8_t byte = line.data[line.size];
            if (byte == '\n' || byte == '\r')
                break;
            is_blank &= isspace(byte) != 0;
        }
        size_t taken = FL_MIN(line.size + 1, rest->size);
        *rest = (fl_bytes){rest->data + taken, rest->size - taken};
        if (!is_blank)
            return line;
    }
    return (fl_bytes){0};
}

static int64_t count_lines(fl_bytes text)
{
    int64_t count = 0;
    while (take_line(&text).data)
        count++;
    return count;
}

static fl_bytes find_line(fl_bytes text, int64_t number)
{
    while (number-- > 0)
        take_line(&text);
    return take_line(&text);
}

typedef struct {
    fl_buffer *row;
    int64_t seen, choice;
} list_reading;

static fl_status read_item(void *context, fl_bytes key, fl_bytes value, fl_error *err)
{
    (void)key;
    list_reading *reading = context;
    if (fl_json_is_null(value))
        return FL_OK;
    size_t start = reading->row->size;
    if (fl_json_append_text(value, reading->row, err) != FL_OK ||
        check_utf8(appended_since(reading->row, start), err) != FL_OK)
        return fl_error_context(err, "text %lld", (long long)reading->seen + 1);
    if (reading->seen++ != reading->choice)
        reading->row->size = start;
    return FL_OK;
}

static int64_t draw_choice(const fl_field *field, fl_draw_key key, int64_t count)
{
    if (count <= 1 || field->choose != FL_CHOOSE_RANDOM)
        return 0;
    fl_rng rng = fl_rng_at(key, fl_rng_stream(field->name, CHOICE_STREAM));
    return fl_rng_int(&rng, 0, count - 1);
}

static bool draw_drop(const fl_field *field, fl_draw_key key)
{
    if (field->drop == 0)
        return false;
    fl_rng rng = fl_rng_at(key, fl_rng_stream(field->name, DROP_STREAM));
    return fl_rng_chance(&rng, field->drop);
}

static fl_status read_text(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                           fl_error *err)
{
    fl_bytes text = input->value;
    size_t start = row->size;
    int64_t items = field->choose == FL_CHOOSE_ALL ? -1 : fl_text_list_count(text);
    bool has_lines = field->has_lines && items < 0 && text.data != field->missing.data;
    int64_t count = items >= 0 ? items : has_lines ? count_lines(text) : 1;
    int64_t choice = draw_choice(field, input->key, count);
    if (items >= 0) {
        list_reading reading = {.row = row, .choice = choice};
        FL_TRY(fl_json_visit(fl_text_list_unmark(text), read_item, &reading, NULL, err));
    } else {
        FL_TRY(check_utf8(text, err));
        text = has_lines ? find_line(text, choice) : text;
        if (text.size > 0)
            FL_TRY(fl_buffer_append(row, text.data, text.size, err));
    }
    if (row->size == start && field->missing.size > 0)
        FL_TRY(fl_buffer_append(row, field->missing.data, field->missing.size, err));
    bool is_dropped = draw_drop(field, input->key);
    if (is_dropped)
        row->size = start;
    if (!input->notes)
        return FL_OK;
    text = appended_since(row, start);
    json_object_update_new(input->notes, json_pack("{s:s%, s:I, s:I, s:b}", "text", text.data,
                                                   text.size, "count", (json_int_t)count, "choice",
                                                   (json_int_t)choice, "dropped", is_dropped));
    return FL_OK;
}

const fl_field_type fl_field_text = {
    .name = "text",
    .is_ragged = true,
    .may_be_empty = true,
    .chooses_text = true,
    .options = (const char *const[]){"choose", "lines", "drop", NULL},
    .read = read_text,
};
