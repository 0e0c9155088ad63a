#include "pipeline/dataset/layouts/annotations/flip_order.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

fl_status fl_flip_order_check(fl_ints order, int count, fl_error *err)
{
    if (order.count != count)
        return fl_fail(err, FL_ERR_VALUE, "it has %d numbers, but an object has %d keypoints",
                       order.count, count);
    for (int i = 0; i < count; i++) {
        int other = order.at[i];
        if (other < 0 || other >= count)
            return fl_fail(err, FL_ERR_VALUE, "it names the keypoint %d, but they go from 0 to %d",
                           other, count - 1);
        if (order.at[other] != i)
            return fl_fail(err, FL_ERR_VALUE,
                           "it turns the keypoint %d into %d, but that into %d and not back", i,
                           other, order.at[other]);
    }
    return FL_OK;
}

enum { NAME_SIZE = 128 };

static bool is_letter(char byte)
{
    return isalpha((unsigned char)byte);
}

static bool is_capital(char byte)
{
    return isupper((unsigned char)byte);
}

/* Words are parted by what is no letter, or by capitals as in leftEye and LShoulder. */
static bool is_word_boundary(const char *name, const char *at)
{
    return at == name || !is_letter(at[-1]) || !is_letter(*at) ||
           (is_capital(*at) && (!is_capital(at[-1]) || islower((unsigned char)at[1])));
}

/* Writes the name with its first word for a side changed for the other. False if it has none. */
static bool mirror(const char *name, char mirrored[NAME_SIZE])
{
    static const char *const sides[] = {"left", "right", "l", "r"};
    for (size_t side = 0; side < FL_COUNT(sides); side++) {
        size_t length = strlen(sides[side]);
        for (const char *at = name; *at; at++)
            if (strncasecmp(at, sides[side], length) == 0 &&
                (length > 1 || (is_word_boundary(name, at) && is_word_boundary(name, at + 1)))) {
                snprintf(mirrored, NAME_SIZE, "%.*s%s%s", (int)(at - name), name, sides[side ^ 1],
                         at + length);
                return true;
            }
    }
    return false;
}

/* Names such as lwrist and rwrist have a side that `mirror` cannot tell from a word's letter. */
static bool differ_in_side_letter(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return tolower((unsigned char)*a) == 'l' && tolower((unsigned char)*b) == 'r' &&
           strcmp(a + 1, b + 1) == 0;
}

bool fl_flip_order_find(fl_texts names, int *order)
{
    bool has_sides = false;
    for (int i = 0; i < names.count; i++) {
        char mirrored[NAME_SIZE];
        bool has_side = mirror(names.at[i], mirrored);
        order[i] = has_side ? -1 : i;
        has_sides |= has_side;
        for (int k = 0; k < names.count; k++)
            if (has_side && strcasecmp(names.at[k], mirrored) == 0)
                order[i] = k;
            else if (!has_side && differ_in_side_letter(names.at[i], names.at[k]))
                return false;
    }
    return has_sides &&
           fl_flip_order_check((fl_ints){names.count, order}, names.count, &(fl_error){0}) == FL_OK;
}
