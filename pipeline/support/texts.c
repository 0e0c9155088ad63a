#include "pipeline/support/texts.h"

#include <string.h>

#include "pipeline/support/text.h"

int fl_compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int fl_compare_file_names(const void *a, const void *b)
{
    return fl_text_compare(*(const char *const *)a, *(const char *const *)b);
}

bool fl_texts_equal(fl_texts a, fl_texts b)
{
    for (int i = 0; a.count == b.count && i < a.count; i++)
        if (strcmp(a.at[i], b.at[i]) != 0)
            return false;
    return a.count == b.count;
}

bool fl_text_is_among(const char *text, const char *const *names)
{
    while (*names && strcasecmp(text, *names) != 0)
        names++;
    return *names != NULL;
}

char *fl_texts_join(fl_texts texts, const char *separator, fl_arena *arena)
{
    size_t size = 1;
    for (int i = 0; i < texts.count; i++)
        size += strlen(texts.at[i]) + strlen(separator);
    char *joined = fl_arena_alloc(arena, size), *end = joined;
    for (int i = 0; joined && i < texts.count; i++)
        end = stpcpy(stpcpy(end, i > 0 ? separator : ""), texts.at[i]);
    return joined;
}
