/* Turns the class names that a source meets into labels. */
#pragma once

#include "pipeline/dataset/listing/builder.h"

/* The name without letter case, character width, spaces, full stops and invisible characters: the
 * same for names that differ only by a typing slip. NULL when out of memory. */
const char *fl_plain_name(const char *name, fl_arena *arena);

typedef enum {
    FL_NO_SPLIT = 0,
    FL_SPLIT_TRAIN = 1,
    FL_SPLIT_VAL = 2,
    FL_SPLIT_TEST = 4
} fl_split_name;

/* The part of a dataset that a folder of this name usually holds, as with train, val2017 and
 * seg_test. The name ends at a slash, if it has one. */
fl_split_name fl_split_named(const char *name);

/* Whether these, joined by `|`, are at least two different ones. */
static inline bool fl_are_several_splits(unsigned splits)
{
    return (splits & (splits - 1)) != 0;
}

/* Writes the name of the folder that holds the file, or else of the first folder in its path. False
 * if the path has none. */
bool fl_class_folder_of(const char *path, bool is_top, char name[PATH_MAX]);

/* For layouts whose classes are folders: refuses the options that are about a label's cell. */
fl_status fl_class_folders_check_options(const fl_source_opts *opts, fl_error *err);

/* For such a layout that has found no class folder. Refuses a source.label_from that needs one. */
fl_status fl_class_folders_check_absence(const fl_source_opts *opts, fl_error *err);

static inline bool fl_label_is_from_path(const fl_source_opts *opts)
{
    return opts->label_from == FL_FROM_FOLDER || opts->label_from == FL_FROM_TOP_FOLDER;
}

/* Numbers names as they come, since their order is known only at the end. Names that differ only
 * in how their accents are composed are one class. Starts zeroed. */
typedef struct {
    void *tree;           /* of spellings, for tsearch */
    fl_buffer names;      /* of const char *, by number */
    bool is_closed;       /* the recipe has listed the classes, and numbers are already labels */
    bool was_asked;       /* fl_classes_meet has been called */
    bool has_numeric_ids; /* a number then stands for the class with that id, and for no other */
    fl_arena arena;
} fl_classes;

/* `listed` may be empty. It may have a name twice, which is refused only when it is looked up. */
fl_status fl_classes_start(fl_classes *classes, fl_texts listed, fl_error *err);

/* Starts with `source.classes`, which are also found by the ids that their file gives them. */
fl_status fl_classes_start_source(fl_classes *classes, const fl_source_opts *opts, fl_error *err);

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
