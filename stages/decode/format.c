#include "stages/decode/format.h"

typedef struct {
    const char *start; /* '?' stands for any byte */
    size_t length;
    const char *name;
    const fl_format *format; /* NULL for what is only recognised, to be named */
} signature;

#define STARTS(text) text, sizeof(text) - 1

static const signature signatures[] = {
    {STARTS("\xff\xd8\xff"), "JPEG", &fl_format_jpeg},
};

static bool matches(const signature *known, fl_bytes bytes)
{
    if (bytes.size < known->length)
        return false;
    for (size_t i = 0; i < known->length; i++)
        if (known->start[i] != '?' && (uint8_t)known->start[i] != bytes.data[i])
            return false;
    return true;
}

fl_status fl_format_find(fl_bytes bytes, const fl_format **format, fl_error *err)
{
    if (bytes.size == 0)
        return fl_fail_sample(err, "the file is empty");
    for (const signature *known = signatures; known < signatures + FL_COUNT(signatures); known++) {
        if (!matches(known, bytes))
            continue;
        if (!known->format)
            return fl_fail_sample(err, "the file is %s, which Feedline does not read", known->name);
        *format = known->format;
        return FL_OK;
    }
    fl_error_set(err, FL_ERR_BAD_SAMPLE, "not an image in a known format; it starts with");
    for (size_t i = 0; i < FL_MIN(bytes.size, 8); i++)
        fl_error_append(err, " %02x", bytes.data[i]);
    return FL_ERR_BAD_SAMPLE;
}
