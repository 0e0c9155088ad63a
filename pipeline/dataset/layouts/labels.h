/* Reads labels that are written as text: integers, class names, rows of real numbers, or tags.
 * The options that say what a cell means apply here, so they hold for every layout with cells. */
#pragma once

#include "pipeline/dataset/layouts/classes.h"

typedef struct {
    fl_builder *builder;
    fl_label_type type;   /* FL_LABELS_AUTO only until the first label */
    bool has_type;        /* a label has been read */
    bool is_guessed;      /* nothing in the recipe settles `type`, so a mixture is ambiguous */
    char first_text[64];  /* of the first label, for messages */
    bool all_whole;       /* so far, every number has been */
    bool allows_comma;    /* 0,5 is a number, as in tables that semicolons separate */
    char decimal_mark;    /* the one met so far, or 0 */
    bool is_mark_certain; /* some number could not have had it for a thousands separator */
    fl_error doubt;       /* about the first number that could */
    fl_classes classes;
    fl_classes plain_names; /* the classes' names without the slips of typing, numbered alike */
    /* 0 unless cells hold tags. A layout whose column holds lists may set it before any sample. */
    char tag_separator;
    fl_buffer tags;   /* the sample and the class of each */
    bool has_cells;   /* some sample has had one, even if it was blank */
    fl_arena scratch; /* for one sample */
} fl_labels;

/* Call fl_labels_free even if this fails. */
fl_status fl_labels_start(fl_labels *labels, fl_builder *builder, fl_error *err);

/* Adds a sample to the listing, with the label in `cells`. Except with tags, every call gives the
 * same number of cells, which is 0 for an unlabelled set. A blank cell is empty. */
fl_status fl_labels_add_sample(fl_labels *labels, const char *name, fl_texts cells, fl_error *err);

/* Gives the listing its final labels and classes. */
fl_status fl_labels_finish(fl_labels *labels, fl_error *err);

void fl_labels_free(fl_labels *labels);

/* Whether the recipe has something to learn from besides labels. Selectors, which come after
 * the declared fields, are no such thing. */
static inline bool fl_labels_are_optional(const fl_source_opts *opts)
{
    return opts->masks || opts->mask_column || opts->pairs_by_name > 0 ||
           (opts->field_count > 0 && !opts->fields[0].selector_of);
}

/* False if they are optional, or the recipe has said where its labels are. */
static inline bool fl_labels_are_expected(const fl_source_opts *opts)
{
    return opts->label_from == FL_FROM_AUTO && opts->format != FL_SOURCE_WEBDATASET &&
           opts->columns.count == 0 && !fl_labels_are_optional(opts);
}

static inline bool fl_labels_may_be_blank(const fl_source_opts *opts)
{
    return opts->blank_label || opts->tag_separator;
}

/* Whether the text is made like a number, though perhaps like 1,000 or 50%. */
bool fl_label_looks_numeric(const char *text);
