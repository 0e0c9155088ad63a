/* The reference, from the option tables. With --markdown it is docs/reference/stages.md. */
#include <float.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "clients/cli/command.h"
#include "pipeline/support/text.h"

enum { MAX_TOPICS = 128 };

typedef struct {
    bool markdown;
} stages_flags;

static const fl_flag flags[] = {
    FL_FLAG(stages_flags, markdown, SWITCH, .help = "print the whole reference as Markdown"),
    {0},
};

/* A stage, or a section of the recipe. */
typedef struct {
    const char *name, *help;
    const fl_option *options;
    const fl_option *chance; /* the `p` that comes after them, or NULL */
} topic;

/* The option after `option`, or the first for NULL; NULL after the last. */
static const fl_option *next_option(const topic *t, const fl_option *option)
{
    if (option && option == t->chance)
        return NULL;
    option = option ? option + 1 : t->options;
    return option->name ? option : t->chance;
}

static int list_topics(topic topics[MAX_TOPICS])
{
    int count = 0;
    for (const fl_stage_def *const *def = fl_stage_defs; *def; def++)
        topics[count++] = (topic){(*def)->name, (*def)->help,
                                  (*def)->branching ? (*def)->branch_options : (*def)->options,
                                  fl_stage_takes_p(*def) ? fl_chance_options : NULL};
    for (const fl_recipe_section *s = fl_recipe_sections; s->options; s++)
        topics[count++] = (topic){s->name ? s->name : "recipe", s->help, s->options};
    topics[count++] = (topic){"parts",
                              "The list in source of several datasets to join or mix. Each entry "
                              "has a path, any other options of source, and optionally this one.",
                              fl_source_part_options};
    return count;
}

static void print_values(const fl_option *option)
{
    static const char *const forms[] = {
        [FL_OPTION_BOOL] = "true or false",
        [FL_OPTION_INT] = "integer",
        [FL_OPTION_INT64] = "integer",
        [FL_OPTION_BYTES] = "size, such as 512M",
        [FL_OPTION_REAL] = "number",
        [FL_OPTION_ENUM] = "",
        [FL_OPTION_DTYPE] = "",
        [FL_OPTION_CHANNELS] = "list of bands, or integer",
        [FL_OPTION_TEXT] = "text",
        [FL_OPTION_PATH] = "path",
        [FL_OPTION_FILE] = "path",
        [FL_OPTION_SIZE] = "side or [height, width]",
        [FL_OPTION_RANGE] = "number or [low, high]",
        [FL_OPTION_SWING] = "[low, high], or x meaning [-x, x]",
        [FL_OPTION_TABLE] = "map, list of colors, or path of a file of colors",
        [FL_OPTION_BUCKETS] = "list of [height, width], or {area, step, min_side, max_side}",
        [FL_OPTION_INTS] = "integer or list",
        [FL_OPTION_REALS] = "number or list",
        [FL_OPTION_ENUMS] = "one or a list of ",
        [FL_OPTION_TEXTS] = "text or list",
        [FL_OPTION_LINES] = "list, or path of a file of lines",
        [FL_OPTION_FILL] = "pixel value or list",
    };
    fputs(forms[option->type], stdout);
    const char *const *old_name = option->old_names;
    for (int i = 0; option->names && option->names[i]; i++) {
        printf("%s%s", i ? ", " : "", option->names[i]);
        if (old_name && *old_name)
            printf(" (or %s)", *old_name++);
    }
    if (option->min <= -FLT_MAX)
        return;
    if (option->max >= INT_MAX && option->type != FL_OPTION_BYTES)
        printf(", from %.10g", option->min);
    else if (option->max > option->min && option->type != FL_OPTION_BYTES)
        printf(", %.10g to %.10g", option->min, option->max);
}

static void print_text(const topic *t)
{
    printf("%s: %s\n", t->name, t->help);
    for (const fl_option *option = NULL; (option = next_option(t, option));) {
        printf("\n  %s: ", option->name);
        print_values(option);
        if (option->def)
            printf("; default %s", option->def);
        printf("%s\n      %s\n", option->required ? "; required" : "", option->help);
    }
}

static void print_markdown(const topic *t)
{
    printf("\n## %s\n\n%s\n\n| Option | Values | Default | Meaning |\n|---|---|---|---|\n", t->name,
           t->help);
    for (const fl_option *option = NULL; (option = next_option(t, option));) {
        printf("| `%s` | ", option->name);
        print_values(option);
        if (option->def)
            printf(" | `%s` | %s |\n", option->def, option->help);
        else
            printf(" | %s | %s |\n", option->required ? "required" : "", option->help);
    }
}

static fl_status print_one(const topic *topics, int count, const char *name, fl_error *err)
{
    const char *names[MAX_TOPICS + 1] = {0};
    for (int i = 0; i < count; i++)
        names[i] = topics[i].name;
    int index = fl_text_find(name, names);
    if (index < 0) {
        fl_fail(err, FL_ERR_VALUE, "there is no stage or section '%s'", name);
        return fl_text_suggest(err, name, names);
    }
    print_text(&topics[index]);
    return FL_OK;
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    topic topics[MAX_TOPICS];
    int count = list_topics(topics);
    if (operands->count > 0)
        return print_one(topics, count, operands->at->recipe, err);
    bool markdown = ((const stages_flags *)flag_values)->markdown;
    if (markdown)
        puts("# Stages and options\n\nThis page lists every stage, and then every other key of a "
             "recipe. [Recipes](recipes.md) explains the syntax. An option that takes "
             "`[low, high]` is usually picked at random from that range for each image. "
             "`feedline stages --markdown` generates this page.");
    for (const topic *t = topics; t < topics + count; t++) {
        if (markdown)
            print_markdown(t);
        else
            printf("%-20s %.*s.\n", t->name, (int)strcspn(t->help, ".:"), t->help);
    }
    if (!markdown)
        puts("\n`feedline stages NAME` lists the options.");
    return FL_OK;
}

const fl_command fl_command_stages = {
    .name = "stages",
    .operands = "[NAME]",
    .summary = "List the stages and sections of a recipe, or the options of one.",
    .max_operands = 1,
    .flags = flags,
    .flags_size = sizeof(stages_flags),
    .run = run,
};
