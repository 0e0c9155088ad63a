/* An option is declared once, in a table that drives parsing, defaults, range checks, the
 * fingerprint and the reference. A table ends with {0}. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/base/buffer.h"
#include "kernels/base/image.h"

/* The label that PyTorch's losses ignore. */
enum { FL_NO_LABEL = -100 };

typedef struct {
    double low, high;
} fl_range;

typedef struct {
    int count;
    const double *at;
} fl_reals;

typedef struct {
    int count;
    const int *at;
} fl_ints;

/* What lies outside an image: one value, or one for each channel. Only the stage's `prepare` knows
 * which values the pixels can hold, and so it calls fl_fill_prepare. */
typedef struct {
    int count;
    const double *at;
    bool is_default;
} fl_fill;

typedef struct {
    int count;
    const char *const *at;
} fl_texts;

typedef struct {
    int count;
    const fl_size *at;
} fl_sizes;

typedef struct {
    uint32_t value; /* or a color: see stages/decode/mask_labels.h */
    uint16_t label;
} fl_mask_entry;

typedef struct {
    int count;
    const fl_mask_entry *at; /* by rising value; either all are colors or none is */
    bool has_default;
    uint16_t default_label; /* of the values that have no entry */
    uint16_t largest_label;
} fl_mask_table;

/* Beside each type, the field that it fills. A list may be written as its only item. */
typedef enum {
    FL_OPTION_BOOL,     /* bool */
    FL_OPTION_INT,      /* int */
    FL_OPTION_INT64,    /* int64_t */
    FL_OPTION_BYTES,    /* int64_t; written 4096, 64K, 256M or 8G */
    FL_OPTION_REAL,     /* double; also written as a fraction, such as 4/3 */
    FL_OPTION_ENUM,     /* an enum: the index in `names` */
    FL_OPTION_DTYPE,    /* fl_dtype; written as an enum, whose `names` are dtypes */
    FL_OPTION_CHANNELS, /* fl_ints; a count, for which `at` is NULL, or a list of bands */
    FL_OPTION_TEXT,     /* const char * */
    FL_OPTION_PATH,     /* const char *, made relative to the working folder */
    FL_OPTION_FILE,     /* fl_bytes: the contents of the file named */
    FL_OPTION_SIZE,     /* fl_size; [height, width], or one side of a square */
    FL_OPTION_RANGE,    /* fl_range; [low, high], or x for [x, x] */
    FL_OPTION_SWING,    /* fl_range; [low, high], or x for [-x, x] */
    FL_OPTION_TABLE,    /* fl_mask_table; see pipeline/recipe/mask_table.h */
    FL_OPTION_BUCKETS,  /* fl_sizes; see pipeline/recipe/bucket_list.h */
    FL_OPTION_INTS,     /* fl_ints */
    FL_OPTION_REALS,    /* fl_reals */
    FL_OPTION_ENUMS,    /* fl_ints: indices in `names` */
    FL_OPTION_TEXTS,    /* fl_texts */
    FL_OPTION_LINES,    /* fl_texts; a list, or the path of a file with an item on each line */
    FL_OPTION_FILL,     /* fl_fill; its numbers may be nan */
} fl_option_type;

typedef struct {
    const char *name;
    size_t offset;
    fl_option_type type;
    bool required;
    bool no_fingerprint; /* the recipe's fingerprint leaves it out */
    bool no_schedule;    /* it is the same in every epoch, though its stage's others may change */
    int max_count;       /* of a list; 0 for no limit */
    /* The default, as a recipe would write it; it never changes. Without one the field of an
     * absent option is zero, or -1 for an enum or a dtype. */
    const char *def;
    double min, max;          /* of every number in the value */
    const char *const *names; /* of an enum, ending in NULL */
    /* The former names of an enum's first values, ending in NULL. They are still read, and the
     * fingerprint is made of them, so that renaming a value does not change it. */
    const char *const *old_names;
    const char *help;
} fl_option;

/* FL_OPT(crop_opts, size, SIZE, .required = true, .min = 1, .max = 16384, .help = "...") */
#define FL_OPT(owner, field, kind, ...) \
    {.name = #field, .type = FL_OPTION_##kind, .offset = offsetof(owner, field), __VA_ARGS__}
