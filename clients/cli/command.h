/* A subcommand of `feedline`, and its command line.
 *
 * Each subcommand is a file in commands/ that ends in one fl_command. Its table of flags drives the
 * parsing, the range checks and the help, so `run` gets a struct of checked values. */
#pragma once

#include "pipeline/engine/pipeline.h"

typedef enum {
    FL_FLAG_SWITCH, /* bool */
    FL_FLAG_TEXT,   /* const char * */
    FL_FLAG_COUNT,  /* int64_t, from `min` to `max` */
    FL_FLAG_BYTES,  /* int64_t */
    FL_FLAG_REAL,   /* double, above 0 */
} fl_flag_kind;

typedef struct {
    const char *name;
    fl_flag_kind kind;
    char letter; /* of its short form, if it has one */
    size_t offset;
    const char *value; /* its name in the help */
    const char *help;  /* NULL leaves the flag out of the help */
    int64_t min, max;
} fl_flag;

#define FL_FLAG(owner, field, type, ...) \
    {.name = #field, .kind = FL_FLAG_##type, .offset = offsetof(owner, field), __VA_ARGS__}

/* The words that are not flags. If they name recipes, each has its --data and --set. */
typedef struct {
    int count;
    fl_recipe_spec *at;
} fl_operands;

typedef struct {
    const char *name;
    const char *operands; /* as the usage line shows them */
    const char *summary;
    int min_operands, max_operands;
    bool takes_recipes;
    const fl_flag *flags; /* ending in {0}; or NULL */
    const void *defaults; /* of the struct that the flags fill */
    size_t flags_size;
    /* FL_ERR_VALUE gives exit status 2, and any other failure 1. */
    fl_status (*run)(const void *flags, const fl_operands *operands, fl_error *err);
    /* Unless NULL, called in place of `run` if the command line is wrong, with the flags that came
     * before the mistake. */
    void (*refuse)(const void *flags, fl_error *err);
} fl_command;

/* Parses the words from the command's name on, and runs it or prints its help. */
fl_status fl_command_run(const fl_command *command, int argc, char **argv, fl_error *err);
