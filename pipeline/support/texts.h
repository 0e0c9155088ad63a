/* Lists of texts: sorting, comparing, searching and joining them. */
#pragma once

#include "kernels/base/arena.h"
#include "stages/option.h"

/* For qsort and bsearch over `const char *`: by strcmp, and by fl_text_compare. */
int fl_compare_texts(const void *a, const void *b);
int fl_compare_file_names(const void *a, const void *b);

bool fl_texts_equal(fl_texts a, fl_texts b);

/* Whether `names`, which ends in NULL, has the text in any letter case. */
bool fl_text_is_among(const char *text, const char *const *names);

/* The texts with the separator between them, in the arena; NULL when out of memory. */
char *fl_texts_join(fl_texts texts, const char *separator, fl_arena *arena);
