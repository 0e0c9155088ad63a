/* A supervisor is a fetcher that asks for no batch. Its pings find a frozen daemon, and its thread
 * restarts a dead one, exactly as for a loader. */
#include <stdlib.h>
#include <unistd.h>

#include "clients/c/api.h"
#include "clients/c/transport/fetcher.h"
#include "pipeline/support/text.h"

struct feedline_supervisor {
    fl_settings settings;
    fl_fetcher *fetcher;
    pid_t process; /* a forked child leaves the daemon alone */
};

static fl_status start(feedline_supervisor *supervisor, const feedline_supervisor_options *options,
                       fl_error *err)
{
    supervisor->process = getpid();
    FL_TRY(fl_settings_read_supervisor(options, &supervisor->settings, err));
    return fl_fetcher_new(&supervisor->settings, (fl_sharing){0}, NULL, &supervisor->fetcher, err);
}

feedline_status feedline_supervisor_start(const feedline_supervisor_options *options,
                                          feedline_supervisor **supervisor, feedline_error *error)
{
    fl_error err;
    *supervisor = calloc(1, sizeof **supervisor);
    fl_status status = *supervisor ? start(*supervisor, options, &err) : fl_fail_memory(&err);
    if (status != FL_OK)
        feedline_supervisor_stop(supervisor);
    return fl_api_result(status, &err, error);
}

feedline_status feedline_supervisor_check(feedline_supervisor *supervisor, feedline_error *error)
{
    bool serving;
    fl_error err;
    fl_status status = fl_fetcher_check_daemon(supervisor->fetcher, &serving, &err);
    if (error)
        fl_text_escape(err.message, error->message, sizeof error->message);
    return status != FL_OK ? (feedline_status)status : serving ? FEEDLINE_OK : FEEDLINE_AGAIN;
}

void feedline_supervisor_stop(feedline_supervisor **supervisor)
{
    feedline_supervisor *s = *supervisor;
    if (!s)
        return;
    if (s->process == getpid())
        fl_fetcher_destroy(&s->fetcher);
    fl_settings_free(&s->settings);
    free(s);
    *supervisor = NULL;
}
