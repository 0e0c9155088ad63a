#include <stdio.h>
#include <string.h>

#include "clients/cli/command.h"
#include "clients/cli/terminal/terminal.h"
#include "pipeline/support/text.h"

enum { EXIT_FAILED = 1, EXIT_BAD_INPUT = 2 };

/* clang-format off */
#define COMMANDS(X) \
    X(demo)         \
    X(serve)        \
    X(check)        \
    X(index)        \
    X(preview)      \
    X(explain)      \
    X(bench)        \
    X(stats)        \
    X(top)          \
    X(stages)       \
    X(presets)      \
    X(keygen)
/* clang-format on */

#define DECLARE(name) extern const fl_command fl_command_##name;
COMMANDS(DECLARE)

#define ADDRESS(name) &fl_command_##name,
static const fl_command *const commands[] = {COMMANDS(ADDRESS)};

#define NAME(name) #name,
static const char *const names[] = {COMMANDS(NAME) NULL};

static void print_help(FILE *out)
{
    fputs("Feedline turns image files into augmented batches, and serves them to trainers.\n\n"
          "Usage: feedline COMMAND [ARGUMENTS]\n\n",
          out);
    for (size_t i = 0; i < FL_COUNT(commands); i++) {
        const char *summary = commands[i]->summary;
        fprintf(out, "  %-9s %.*s\n", commands[i]->name, (int)strcspn(summary, "\n"), summary);
    }
    fputs("\n`feedline COMMAND --help` describes a command; `feedline --version` gives the "
          "release.\n",
          out);
}

static fl_status dispatch(int argc, char **argv, fl_error *err)
{
    static const char *const help_words[] = {"--help", "-h", "help", NULL};
    int index = fl_text_find(argv[0], names);
    if (index >= 0)
        return fl_command_run(commands[index], argc, argv, err);
    if (fl_text_find(argv[0], help_words) >= 0) {
        print_help(stdout);
    } else if (strcmp(argv[0], "--version") == 0) {
        puts("feedline " FEEDLINE_VERSION);
    } else {
        fl_fail(err, FL_ERR_VALUE, "there is no command '%s'", argv[0]);
        return fl_text_suggest(err, argv[0], names);
    }
    return FL_OK;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_BAD_INPUT;
    }
    fl_error err;
    fl_status status = dispatch(argc - 1, argv + 1, &err);
    if (status == FL_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = fl_fail(&err, FL_ERR_IO, "cannot write the output: %m");
    if (status == FL_OK)
        return 0;
    if (*err.message)
        fl_log_line(&fl_terminal, "%s", err.message);
    return status == FL_ERR_VALUE ? EXIT_BAD_INPUT : EXIT_FAILED;
}
