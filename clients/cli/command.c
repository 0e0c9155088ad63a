#include "clients/cli/command.h"

#include <assert.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/text.h"

enum { MAX_FLAGS = 24, OPERAND = 1, FIRST_FLAG = 256, HELP_COLUMN = 22 };

/* Every command has --help. Those that take recipes also have --data and --set. */
enum { HELP, DATA, SET };
static const fl_flag common_flags[] = {
    [HELP] = {"help", FL_FLAG_SWITCH, .letter = 'h', .help = "show this text"},
    [DATA] = {"data", FL_FLAG_TEXT, .value = "PATH", .help = "short for --set source.path=PATH"},
    [SET] = {"set", FL_FLAG_TEXT, .value = "KEY=VALUE",
             .help = "override an option of the preceding RECIPE, as in batch.size=128"},
};

typedef struct {
    const fl_command *command;
    int flag_count;
    const fl_flag *flags[MAX_FLAGS];
    void *values;
    fl_operands operands;
    const char **overrides; /* of all the recipes, one after another */
    bool wants_help;
} parser;

static void list_flags(parser *p)
{
    if (p->command->takes_recipes) {
        p->flags[p->flag_count++] = &common_flags[DATA];
        p->flags[p->flag_count++] = &common_flags[SET];
    }
    for (const fl_flag *flag = p->command->flags; flag && flag->name; flag++) {
        assert(p->flag_count < MAX_FLAGS - 1);
        p->flags[p->flag_count++] = flag;
    }
    p->flags[p->flag_count++] = &common_flags[HELP];
}

static void print_help(const parser *p)
{
    const fl_command *command = p->command;
    printf("Usage: feedline %s %s%s[FLAGS]\n\n%s\n\n", command->name, command->operands,
           *command->operands ? " " : "", command->summary);
    if (command->takes_recipes)
        puts("A RECIPE is a YAML file, a preset (see `feedline presets`), or - for standard "
             "input.\n");
    for (int i = 0; i < p->flag_count; i++) {
        const fl_flag *flag = p->flags[i];
        if (!flag->help)
            continue;
        int used = flag->letter ? printf("  -%c, ", flag->letter) : printf("  ");
        used += printf("--%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s %s\n", FL_MAX(HELP_COLUMN - used, 0), "", flag->help);
    }
}

static fl_status read_value(const fl_flag *flag, const char *text, void *field, fl_error *err)
{
    char *rest;
    switch (flag->kind) {
    case FL_FLAG_SWITCH:
        *(bool *)field = true;
        break;
    case FL_FLAG_TEXT:
        *(const char **)field = text;
        break;
    case FL_FLAG_COUNT:
        if (!fl_text_to_count(text, field) || *(int64_t *)field < flag->min ||
            *(int64_t *)field > flag->max)
            return fl_fail(err, FL_ERR_VALUE,
                           "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                           flag->name, flag->min, flag->max, text);
        break;
    case FL_FLAG_BYTES:
        if (!fl_text_to_bytes(text, field) || *(int64_t *)field == 0)
            return fl_fail(err, FL_ERR_VALUE, "--%s takes a size such as 512M or 8G, not '%s'",
                           flag->name, text);
        break;
    case FL_FLAG_REAL:
        *(double *)field = strtod(text, &rest);
        if (*rest || !(*(double *)field > 0 && *(double *)field < 1e9))
            return fl_fail(err, FL_ERR_VALUE, "--%s takes a positive number, not '%s'", flag->name,
                           text);
        break;
    }
    return FL_OK;
}

static fl_status take_flag(parser *p, const fl_flag *flag, const char *text, fl_error *err)
{
    /* Before any recipe, --data and --set belong to the first. */
    fl_recipe_spec *spec = &p->operands.at[FL_MAX(p->operands.count - 1, 0)];
    if (flag == &common_flags[HELP]) {
        p->wants_help = true;
    } else if (flag == &common_flags[DATA]) {
        spec->data = text;
    } else if (flag == &common_flags[SET]) {
        if (spec->overrides.count++ == 0)
            spec->overrides.at = p->overrides;
        *p->overrides++ = text;
    } else {
        return read_value(flag, text, (char *)p->values + flag->offset, err);
    }
    return FL_OK;
}

static fl_status fail_unknown(const parser *p, const char *word, fl_error *err)
{
    const char *names[MAX_FLAGS + 1] = {0};
    for (int i = 0, count = 0; i < p->flag_count; i++)
        if (p->flags[i]->help)
            names[count++] = p->flags[i]->name;
    fl_fail(err, FL_ERR_VALUE, "%s does not take '%s'", p->command->name, word);
    return fl_text_suggest(err, word + strspn(word, "-"), names);
}

static fl_status take_word(parser *p, int code, const char *word, fl_error *err)
{
    if (code == OPERAND) {
        p->operands.at[p->operands.count++].recipe = word;
        return FL_OK;
    }
    if (code == ':')
        return fl_fail(err, FL_ERR_VALUE, "%s needs a value", word);
    for (int i = 0; i < p->flag_count; i++)
        if (code == FIRST_FLAG + i || code == p->flags[i]->letter)
            return take_flag(p, p->flags[i], optarg, err);
    return fail_unknown(p, word, err);
}

static fl_status parse(parser *p, int argc, char **argv, fl_error *err)
{
    struct option options[MAX_FLAGS + 1] = {0};
    char letters[2 * MAX_FLAGS + 3] = "-:"; /* keep the order, and report a missing value */
    for (int i = 0; i < p->flag_count; i++) {
        const fl_flag *flag = p->flags[i];
        options[i] = (struct option){flag->name, flag->value != NULL, NULL, FIRST_FLAG + i};
        if (flag->letter)
            sprintf(strchr(letters, '\0'), "%c%s", flag->letter, flag->value ? ":" : "");
    }
    for (int at = 1, code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;
         at = optind)
        FL_TRY(take_word(p, code, argv[at], err));
    for (; optind < argc; optind++)
        FL_TRY(take_word(p, OPERAND, argv[optind], err));
    const fl_command *command = p->command;
    int count = p->operands.count;
    if (!p->wants_help && (count < command->min_operands || count > command->max_operands))
        return fl_fail(err, FL_ERR_VALUE, "the usage is `feedline %s %s`; see `feedline %s --help`",
                       command->name, command->operands, command->name);
    return FL_OK;
}

static fl_status run(parser *p, int argc, char **argv, fl_error *err)
{
    const fl_command *command = p->command;
    if (command->defaults)
        memcpy(p->values, command->defaults, command->flags_size);
    list_flags(p);
    if (parse(p, argc, argv, err) != FL_OK) {
        if (command->refuse)
            command->refuse(p->values, err);
        return err->status;
    }
    if (p->wants_help) {
        print_help(p);
        return FL_OK;
    }
    return command->run(p->values, &p->operands, err);
}

fl_status fl_command_run(const fl_command *command, int argc, char **argv, fl_error *err)
{
    fl_arena arena = {0};
    parser p = {.command = command,
                .values = fl_arena_alloc(&arena, command->flags_size),
                .operands.at = fl_arena_alloc(&arena, argc * sizeof *p.operands.at),
                .overrides = fl_arena_alloc(&arena, argc * sizeof *p.overrides)};
    fl_status status =
        p.values && p.operands.at && p.overrides ? run(&p, argc, argv, err) : fl_fail_memory(err);
    fl_arena_free(&arena);
    return status;
}
