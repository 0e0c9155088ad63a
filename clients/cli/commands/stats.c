#include <limits.h>
#include <stdlib.h>

#include "clients/cli/command.h"
#include "clients/cli/terminal/view.h"
#include "clients/cli/watch.h"

typedef struct {
    bool json;
    const char *keys;
    double timeout;
} stats_flags;

static const fl_flag flags[] = {
    FL_FLAG(stats_flags, json, SWITCH, .help = "print every figure, on one line for each daemon"),
    FL_FLAG(stats_flags, keys, TEXT, .value = "DIR", .help = FL_WATCH_KEYS_HELP),
    FL_FLAG(stats_flags, timeout, REAL, .value = "S", .help = "how long to wait; 3 by default"),
    {0},
};

static fl_status print_json(const json_t *stats, fl_error *err)
{
    char *text = fl_stats_dump(stats);
    if (!text)
        return fl_fail_memory(err);
    puts(text);
    free(text);
    return FL_OK;
}

static fl_status print_daemon(const fl_endpoint *endpoint, const stats_flags *f, fl_error *err)
{
    json_t *stats;
    FL_TRY(fl_watch_ask(endpoint, &(fl_watch_opts){f->keys, f->timeout, -1}, &stats, err));
    fl_status status = FL_OK;
    if (f->json) {
        status = print_json(stats, err);
    } else {
        fl_screen screen = fl_screen_of(stdout);
        screen.height = INT_MAX;
        fl_view_draw(&screen, endpoint->url, stats, 0);
    }
    json_decref(stats);
    return status;
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    const stats_flags *f = flag_values;
    fl_watched found;
    FL_TRY(fl_watch_find(operands->count > 0 ? operands->at->recipe : NULL, &found, err));
    for (int i = 0; i < found.count; i++) {
        if (i > 0 && !f->json)
            putchar('\n');
        FL_TRY(print_daemon(&found.at[i], f, err));
    }
    return FL_OK;
}

const fl_command fl_command_stats = {
    .name = "stats",
    .operands = "[ENDPOINT | PID]",
    .summary = "Show what a running daemon is doing, and what its bottleneck is." FL_WATCH_HELP,
    .max_operands = 1,
    .flags = flags,
    .defaults = &(const stats_flags){.timeout = 3},
    .flags_size = sizeof(stats_flags),
    .run = run,
};
