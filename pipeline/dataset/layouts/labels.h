/* Reads labels that are written as text: integers, class names, or rows of real numbers. */
#pragma once

#include "pipeline/dataset/layouts/classes.h"

typedef struct {
    fl_builder *builder;
    fl_label_type type;   /* FL_LABELS_AUTO only until the first label */
    bool is_guessed;      /* nothing in the recipe settles `type`, so a mixture is ambiguous */
    char first_text[64];  /* of the first label, for messages */
    bool all_whole;       /* so far, every number has been */
    bool allows_comma;    /* 0,5 is a number, as in tables that semicolons separate */
    char decimal_mark;    /* the one met so far, or 0 */
    bool is_mark_certain; /* some number could not have had it for a thousands separator */
    fl_error doubt;       /* about the first number that could */
    fl_classes classes;
    fl_classes plain_names; /* the classes' names without the slips of typing, numbered alike */
} fl_labels;

/* Call fl_labels_free even if this fails. */
fl_status fl_labels_start(fl_labels *labels, fl_builder *builder, fl_error *err);

/* Adds a sample to the listing, with the label in `cells`. Every call gives the same number of
 * cells, which is 0 for an unlabelled set. */
fl_status fl_labels_add_sample(fl_labels *labels, const char *name, fl_texts cells, fl_error *err);

/* Gives the listing its final labels and classes. */
fl_status fl_labels_finish(fl_labels *labels, fl_error *err);

void fl_labels_free(fl_labels *labels);

/* Whether the text is made like a number, though perhaps like 1,000 or 50%. */
bool fl_label_looks_numeric(const char *text);
