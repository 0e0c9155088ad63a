/* Turns the class names that a source meets into labels. */
#pragma once

#include "pipeline/dataset/listing/builder.h"

/* The name without letter case, character width, spaces, full stops and invisible characters: the
 * same for names that differ only by a typing slip. NULL when out of memory. */
const char *fl_plain_name(const char *name, fl_arena *arena);

/* Numbers names as they come, since their order is known only at the end. Names that differ only
 * in how their accents are composed are one class. Starts zeroed. */
typedef struct {
    void *tree;      /* of spellings, for tsearch */
    fl_buffer names; /* of const char *, by number */
    bool is_closed;  /* the recipe has listed the classes, and numbers are already labels */
    fl_arena arena;
} fl_classes;

/* `listed` is `source.classes`, which may be empty. */
fl_status fl_classes_start(fl_classes *classes, fl_texts listed, fl_error *err);

/* By number. */
fl_texts fl_classes_met(const fl_classes *classes);

/* Gives the name's number, or -1. */
fl_status fl_classes_find(fl_classes *classes, const char *name, int64_t *number, fl_error *err);

/* Gives the name's number. A new name gets the next one, or is refused if classes were listed. */
fl_status fl_classes_meet(fl_classes *classes, const char *name, int64_t *number, fl_error *err);

/* Adds a class's plain name to a set that holds only such names. Gives the number of an earlier
 * class with the same plain name, or -1. */
fl_status fl_classes_meet_twin(fl_classes *plain_names, const char *name, int64_t *twin,
                               fl_error *err);

/* A class folder takes a label even if it is empty, unless classes were listed. */
fl_status fl_classes_meet_folder(fl_classes *classes, const char *name, fl_error *err);

/* Unless classes were listed, makes the names met, sorted, the listing's classes, and replaces the
 * numbers that its samples carry by labels. */
fl_status fl_classes_assign_labels(fl_classes *classes, fl_builder *builder, fl_error *err);

void fl_classes_free(fl_classes *classes);
