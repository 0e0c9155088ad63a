/* Turns the class names that a source meets into labels. */
#pragma once

#include "pipeline/source/listing.h"

/* Numbers names as they come, since their order is known only at the end. Starts zeroed. */
typedef struct {
    void *tree;      /* for tsearch */
    fl_buffer names; /* of const char *, by number */
    fl_arena arena;
} fl_classes;

/* Gives the name's number: a new one if it has not been met. */
fl_status fl_classes_meet(fl_classes *classes, const char *name, int64_t *number, fl_error *err);

/* Sets the listing's classes, to `source.classes` or else to the names met, sorted, and replaces
 * the numbers that its samples carry by labels. Refuses a sample of a class that is not listed. */
fl_status fl_classes_settle(fl_classes *classes, fl_listing *listing, fl_error *err);

void fl_classes_free(fl_classes *classes);
