/* Starting a child process. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum { FL_NULL_DEVICE = -1 };

/* The child's descriptor `to` becomes a copy of its `from`, or else /dev/null. */
typedef struct {
    int from, to;
} fl_redirection;

typedef struct {
    const char *program;                /* searched for on PATH unless it has a slash */
    const char *const *arguments;       /* from the program's name on, ending in NULL */
    const char *const *environment;     /* ending in NULL; or NULL for this process's */
    const fl_redirection *redirections; /* made in order */
    int redirection_count;
    bool has_own_group; /* it then also starts with no signal blocked */
} fl_process_opts;

/* Returns 0 or an errno. The caller waits for the child. */
int fl_process_start(const fl_process_opts *opts, pid_t *child);
