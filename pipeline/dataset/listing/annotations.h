/* What a listing knows of its annotations as a whole. Each image's own is a value of the column
 * with the role FL_COLUMN_ANNOTATION, as stages/objects/annotation.h encodes it. */
#pragma once

#include "stages/objects/annotation.h"
#include "stages/option.h"

/* What was wrong in the annotation files. Listing files store a list for each, in this order. */
typedef enum {
    FL_PROBLEM_EMPTY_BOX,    /* the object is kept */
    FL_PROBLEM_OVERHANG,     /* the same */
    FL_PROBLEM_MISSING_FILE, /* of annotations; the image is kept, without objects */
    FL_PROBLEM_UNKNOWN_CLASS,
    FL_PROBLEM_BAD_OBJECT, /* it is left out, as is one of an unknown class */
    FL_PROBLEM_BAD_MASK,   /* the object is kept without that polygon or those runs */
    FL_PROBLEM_BAD_IMAGE,  /* it is left out, with all its objects */
    FL_PROBLEM_NO_IMAGE,   /* an annotation names an image that is not there */
    FL_PROBLEM_KIND_COUNT
} fl_problem_kind;

/* In pixels. A corner and a side that were each rounded can add up to a little more than the image,
 * and the box then does not count as overhanging. */
#define FL_BOX_SLACK 0.0101

enum { FL_MAX_PROBLEM_EXAMPLES = 1000 };

typedef struct {
    int64_t count;
    fl_texts examples; /* the first ones, each as "FILE, line 3: ..." or "FILE, id 17: ..." */
} fl_problems;

/* The words with which the log names that kind, such as "empty boxes". */
const char *fl_problem_text(fl_problem_kind kind);

/* Whether it costs the dataset an object, a mask or an image. */
static inline bool fl_problem_is_fault(fl_problem_kind kind)
{
    return kind >= FL_PROBLEM_UNKNOWN_CLASS;
}

/* The name of a label that no category has, when labels are the categories' own ids. */
#define FL_UNUSED_CLASS "N/A"

typedef struct {
    int column; /* its position, for fl_dataset_value; 0 if there are no annotations */
    fl_annotation_format format;
    /* For each class, the id that the file gives it, or an empty text. They are whole numbers in
     * decimal unless `has_text_class_ids`. There are none if the format has no ids. */
    fl_texts class_ids;
    bool has_text_class_ids;
    fl_texts keypoint_names; /* one for each keypoint, or none */
    int64_t object_count;
    fl_problems problems[FL_PROBLEM_KIND_COUNT];
} fl_annotations;
