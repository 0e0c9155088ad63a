#include "pipeline/server/server.h"

#include <errno.h>
#include <stdlib.h>
#include <zmq.h>

#include "pipeline/server/requests.h"
#include "pipeline/support/thread.h"

/* Between looks at the engine, so that a flood of requests delays no delivery. */
enum { MESSAGES_PER_ROUND = 256, TIDY_MILLISECONDS = 1000 };

struct fl_server {
    fl_listener *listener;
    fl_log log;
    int event;
    fl_engine *engine;
    fl_service service;
};

fl_status fl_server_new(fl_listener *listener, const fl_server_opts *opts, fl_server **server,
                        fl_error *err)
{
    fl_server *s = *server = malloc(sizeof *s);
    if (!s)
        return fl_fail_memory(err);
    *s = (fl_server){listener, opts->log,
                     .service = {.feeds = opts->feeds, .feed_count = opts->feed_count}};
    fl_status status = fl_event_open(&s->event, err);
    if (status == FL_OK)
        status = fl_engine_new(&opts->feeds[0]->tuning, s->event, &s->engine, err);
    fl_scheduler_init(&s->service.scheduler, s->engine, listener->router, s->event, opts->memory);
    if (status != FL_OK)
        fl_server_destroy(server);
    return status;
}

fl_status fl_server_run(fl_server *server, int stop, fl_error *err)
{
    enum { STOP, EVENT, ROUTER, GATE };
    zmq_pollitem_t items[] = {
        [STOP] = {.fd = stop, .events = ZMQ_POLLIN},
        [EVENT] = {.fd = server->event, .events = ZMQ_POLLIN},
        [ROUTER] = {.socket = server->listener->router, .events = ZMQ_POLLIN},
        [GATE] = {.socket = server->listener->gate, .events = ZMQ_POLLIN},
    };
    int item_count = server->listener->gate ? GATE + 1 : GATE;
    for (int64_t next_tidy = 0; !items[STOP].revents;) {
        if (zmq_poll(items, item_count, TIDY_MILLISECONDS) < 0 && errno != EINTR)
            return fl_fail(err, FL_ERR_IO, "cannot wait for clients: %s", zmq_strerror(errno));
        if (items[EVENT].revents)
            fl_event_clear(server->event);
        fl_listener_admit(server->listener, &server->log);
        for (int i = 0; i < MESSAGES_PER_ROUND && fl_service_receive(&server->service); i++)
            continue;
        if (fl_now() >= next_tidy) {
            fl_service_tidy(&server->service);
            next_tidy = fl_now() + TIDY_MILLISECONDS * FL_MILLISECOND;
        }
        fl_scheduler_advance(&server->service.scheduler);
    }
    return FL_OK;
}

void fl_server_destroy(fl_server **server)
{
    fl_server *s = *server;
    if (!s)
        return;
    fl_scheduler *scheduler = &s->service.scheduler;
    while (!TAILQ_EMPTY(&scheduler->sessions))
        fl_scheduler_leave(scheduler, TAILQ_FIRST(&scheduler->sessions));
    fl_listener_close(s->listener);
    fl_engine_destroy(&s->engine);
    fl_courier_reap(&scheduler->courier);
    fl_slots_free(&scheduler->slots);
    fl_arena_free(&s->service.arena);
    fl_close(&s->event);
    free(s);
    *server = NULL;
}
