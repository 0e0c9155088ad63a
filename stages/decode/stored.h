/* How a file stores its pixels: the type of its numbers, and how many channels there are. */
#pragma once

#include <stdbool.h>

typedef enum {
    FL_STORED_UINT8,
    FL_STORED_INT8,
    FL_STORED_UINT16,
    FL_STORED_INT16,
    FL_STORED_UINT32,
    FL_STORED_INT32,
    FL_STORED_UINT64,
    FL_STORED_INT64,
    FL_STORED_FLOAT16,
    FL_STORED_FLOAT32,
    FL_STORED_FLOAT64,
    FL_STORED_TYPES /* how many there are */
} fl_stored_type;

/* What the file says that its channels are. */
typedef enum {
    FL_BANDS,            /* any number of measurements, which are never mixed into a grey */
    FL_COLORS,           /* grey or RGB */
    FL_COLORS_AND_ALPHA, /* the same, followed by alpha */
} fl_stored_meaning;

typedef struct {
    fl_stored_type type;
    int channels;
    fl_stored_meaning meaning;
    bool is_big_endian;
    bool is_premultiplied; /* its colors are multiplied by its alpha */
    int white;             /* the largest value of 16 bits, if the header states one; or 0 */
} fl_stored_format;

/* As NumPy spells them. */
extern const char *const fl_stored_type_names[FL_STORED_TYPES];

int fl_stored_type_bytes(fl_stored_type type);

/* Whether uint16 holds every value of the type. */
static inline bool fl_stored_fits_uint16(fl_stored_type type)
{
    return type == FL_STORED_UINT8 || type == FL_STORED_UINT16;
}

static inline int fl_stored_pixel_bytes(fl_stored_format format)
{
    return format.channels * fl_stored_type_bytes(format.type);
}

/* How many of the channels are not alpha. */
static inline int fl_stored_colors(fl_stored_format format)
{
    return format.channels - (format.meaning == FL_COLORS_AND_ALPHA);
}
