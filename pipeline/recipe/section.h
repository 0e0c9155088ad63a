/* Fills a struct from a YAML map, as its option table directs: checks the keys, parses each value,
 * checks its range, and applies the defaults. What the struct points to lives in the arena. */
#pragma once

#include "pipeline/yaml/node.h"
#include "stages/option.h"

/* A value may be a map from epochs to values, such as {0: 128, 30: 224}. */
typedef struct {
    uint64_t epoch;       /* whose values to take */
    uint64_t next_change; /* lowered to the first later epoch that a schedule names */
} fl_schedule;

typedef struct {
    const char *name; /* for messages */
    const fl_option *options;
    const char *const *other_keys; /* that the caller reads itself, ending in NULL; or NULL */
    fl_schedule *schedule;         /* NULL refuses schedules */
    /* If not NULL, it gets the path that the section's option of lines names, and the caller reads
     * that file. */
    const char **file_of_lines;
} fl_section;

/* `map` may be NULL, which gives the defaults and requires nothing. `opts` starts zeroed. */
fl_status fl_section_read(const fl_section *section, const fl_node *map, void *opts,
                          fl_arena *arena, fl_error *err);

/* Reads one option of the map into `field`, whatever other keys the map has. */
fl_status fl_section_read_one(const fl_section *section, const fl_option *option,
                              const fl_node *map, void *field, fl_arena *arena, fl_error *err);

/* Checks `node` against the option and fills `field`. */
fl_status fl_option_read(const fl_option *option, const fl_node *node, void *field, fl_arena *arena,
                         fl_error *err);

/* NULL if the table has none. */
const fl_option *fl_option_find(const fl_option *options, const char *name);
