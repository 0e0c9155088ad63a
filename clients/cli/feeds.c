#include "clients/cli/feeds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clients/cli/terminal.h"
#include "pipeline/support/text.h"

fl_status fl_tuning_from_environment(int workers, fl_tuning *tuning, fl_error *err)
{
    enum { SIMD, NARROW, FUSE, INDEX };
    static const char *const names[] = {"simd", "narrow", "fuse", "index", NULL};
    const char *disabled = getenv("FEEDLINE_DISABLE");
    char words[256];
    snprintf(words, sizeof words, "%s", disabled ? disabled : "");
    *tuning = fl_tuning_default(workers);
    for (char *rest = words, *word; (word = strtok_r(rest, ", ", &rest));) {
        int which = fl_text_find(word, names);
        if (which < 0) {
            fl_fail(err, FL_ERR_VALUE, "FEEDLINE_DISABLE cannot hold '%s'", word);
            return fl_text_suggest(err, word, names);
        }
        if (which == SIMD)
            tuning->kernels = fl_kernels_for(0);
        tuning->narrow &= which != NARROW;
        tuning->fuse &= which != FUSE;
        tuning->index &= which != INDEX;
    }
    return FL_OK;
}

fl_status fl_feed_load(const fl_recipe_spec *spec, int workers, fl_feed **feed, fl_error *err)
{
    fl_tuning tuning;
    fl_recipe *recipe;
    FL_TRY(fl_tuning_from_environment(workers, &tuning, err));
    FL_TRY(fl_recipe_load(spec, &recipe, err));
    return fl_feed_open(&recipe, &tuning, &fl_terminal, feed, err);
}
