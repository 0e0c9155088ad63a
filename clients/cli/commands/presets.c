#include "pipeline/recipe/presets.h"

#include <stdio.h>
#include <string.h>

#include "clients/cli/command.h"
#include "pipeline/support/text.h"

static fl_status run(const void *flags, const fl_operands *operands, fl_error *err)
{
    (void)flags;
    if (operands->count == 0) {
        for (int i = 0; fl_preset_names[i]; i++) {
            /* A preset's first line is a comment that says what it is. */
            const char *about = fl_preset_texts[i] + strspn(fl_preset_texts[i], "# ");
            printf("%-20s %.*s\n", fl_preset_names[i], (int)strcspn(about, "\n"), about);
        }
        return FL_OK;
    }
    const char *name = operands->at->recipe;
    int index = fl_text_find(name, fl_preset_names);
    if (index < 0) {
        fl_fail(err, FL_ERR_VALUE, "there is no preset '%s'", name);
        return fl_text_suggest(err, name, fl_preset_names);
    }
    fputs(fl_preset_texts[index], stdout);
    return FL_OK;
}

const fl_command fl_command_presets = {
    .name = "presets",
    .operands = "[NAME]",
    .summary = "List the built-in recipes, or print one to start from.",
    .max_operands = 1,
    .run = run,
};
