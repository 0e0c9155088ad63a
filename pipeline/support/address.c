#include "pipeline/support/address.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/tensor.h"
#include "pipeline/support/text.h"

enum { CHECK_DIGITS = 8, CHECK_BITS_EACH = 16 };

const char *fl_fingerprints_difference(fl_fingerprints a, fl_fingerprints b)
{
    bool dataset = a.dataset != b.dataset, recipe = a.recipe != b.recipe;
    return dataset ? (recipe ? "dataset and recipe" : "dataset") : (recipe ? "recipe" : NULL);
}

static fl_fingerprints shorten(fl_fingerprints whole)
{
    return (fl_fingerprints){whole.dataset >> (64 - CHECK_BITS_EACH),
                             whole.recipe >> (64 - CHECK_BITS_EACH)};
}

void fl_address_write(fl_slice slice, fl_fingerprints of, char text[FL_ADDRESS_SIZE])
{
    fl_fingerprints check = shorten(of);
    snprintf(text, FL_ADDRESS_SIZE, "s%" PRIu64 "-e%" PRIu64 "-p%" PRIu64 "-n%u-%04x%04x",
             slice.seed, slice.epoch, slice.start, (unsigned)slice.count, (uint16_t)check.dataset,
             (uint16_t)check.recipe);
}

static bool read_part(char **rest, char letter, int64_t max, uint64_t *number)
{
    const char *part = strsep(rest, "-");
    int64_t value;
    if (!part || *part != letter || !fl_text_to_count(part + 1, &value) || value > max)
        return false;
    *number = (uint64_t)value;
    return true;
}

static bool is_check(const char *text)
{
    return strspn(text, "0123456789abcdef") == CHECK_DIGITS && !text[CHECK_DIGITS];
}

fl_status fl_address_read(const char *text, fl_fingerprints of, uint64_t former_dataset,
                          fl_slice *slice, fl_error *err)
{
    char copy[2 * FL_ADDRESS_SIZE];
    bool fits = snprintf(copy, sizeof copy, "%s", text) < (int)sizeof copy;
    char *rest = fl_text_trim(copy);
    if (!fits || !read_part(&rest, 's', INT64_MAX, &slice->seed) ||
        !read_part(&rest, 'e', INT64_MAX, &slice->epoch) ||
        !read_part(&rest, 'p', INT64_MAX / 2, &slice->start) ||
        !read_part(&rest, 'n', FL_MAX_BATCH, &slice->count) || slice->count == 0 ||
        (rest && !is_check(rest)))
        return fl_fail(err, FL_ERR_VALUE,
                       "'%.100s' is not a batch's address, such as s0-e3-p1280-n64-0cbf1bf6", text);
    if (!rest)
        return FL_OK;
    uint64_t check = strtoull(rest, NULL, 16);
    if (check >> CHECK_BITS_EACH == shorten((fl_fingerprints){.dataset = former_dataset}).dataset)
        of.dataset = former_dataset;
    const char *difference = fl_fingerprints_difference(
        (fl_fingerprints){check >> CHECK_BITS_EACH, (uint16_t)check}, shorten(of));
    if (difference)
        return fl_fail(err, FL_ERR_MISMATCH,
                       "the address is of another %s; give the trainer's data and overrides, or "
                       "leave out its last part, -%s, to look at that place anyway",
                       difference, rest);
    return FL_OK;
}
