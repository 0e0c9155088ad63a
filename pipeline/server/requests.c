#include "pipeline/server/requests.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/monitor/stats.h"
#include "pipeline/protocol/socket.h"
#include "pipeline/server/report.h"
#include "pipeline/support/text.h"

#define PROBED_AFTER (2 * FL_SECOND)
#define FORGOTTEN_AFTER (60 * FL_SECOND)

static fl_status find_pipeline(fl_service *service, const char *name, const fl_pipeline **pipeline,
                               fl_error *err)
{
    const char **names =
        fl_arena_alloc(&service->arena, (service->pipeline_count + 1) * sizeof *names);
    if (!names)
        return fl_fail_memory(err);
    for (int i = 0; i < service->pipeline_count; i++)
        names[i] = service->pipelines[i]->recipe->name;
    int index = name ? fl_text_find(name, names) : service->pipeline_count == 1 ? 0 : -1;
    if (index >= 0) {
        *pipeline = service->pipelines[index];
        return FL_OK;
    }
    fl_fail(err, FL_ERR_VALUE, "the daemon serves no recipe named '%s'", name ? name : "");
    fl_text_suggest(err, name ? name : "", names);
    return FL_ERR_VALUE;
}

static fl_recipe_info recipe_info_of(const fl_pipeline *pipeline)
{
    const fl_recipe *recipe = pipeline->recipe;
    return (fl_recipe_info){
        .fingerprints = fl_pipeline_fingerprints(pipeline),
        .former_dataset = fl_dataset_former_fingerprint(pipeline->dataset),
        .correction = fl_dataset_correction(pipeline->dataset),
        .pillow = (uint64_t)recipe->pillow,
        .length = (uint64_t)pipeline->length,
        .samples = (uint64_t)fl_dataset_size(pipeline->dataset),
        .seed = (uint64_t)recipe->seed,
        .batch_size = (uint64_t)recipe->format.batch_size,
        .last_batch = recipe->sampler.last_batch,
        .classes = fl_dataset_classes(pipeline->dataset),
    };
}

static fl_status greet(fl_service *service, fl_bytes peer, const fl_message *hello, fl_error *err)
{
    fl_scheduler *scheduler = &service->scheduler;
    fl_session *session = fl_scheduler_find(scheduler, peer);
    if (session)
        fl_scheduler_leave(scheduler, session);
    const fl_pipeline *pipeline = NULL;
    FL_TRY(find_pipeline(service, hello->recipe, &pipeline, err));
    FL_TRY(fl_scheduler_join(scheduler, peer, pipeline, &session, err));
    session->leases = fl_lease_connect(hello->slot_socket, hello->slot_secret);
    snprintf(session->trainer.name, sizeof session->trainer.name, "%s",
             hello->name ? hello->name : "unnamed");
    const char *names[FL_MAX_FIELDS], *types[FL_MAX_FIELDS];
    int count = pipeline->schema.count;
    for (int i = 0; i < count; i++) {
        names[i] = pipeline->schema.fields[i].name;
        types[i] = pipeline->schema.fields[i].type->name;
    }
    fl_message welcome = {.type = FL_WELCOME, .recipe_info = recipe_info_of(pipeline)};
    welcome.recipe_info.schema = (fl_wire_schema){count, names, types};
    fl_deliver_message(&scheduler->delivery, session, &welcome);
    return FL_OK;
}

static fl_status report(const fl_service *service, fl_bytes peer, fl_error *err)
{
    json_t *stats = fl_report_new(service);
    char *json = fl_stats_dump(stats);
    json_decref(stats);
    if (!json)
        return fl_fail_memory(err);
    fl_message reply = {.type = FL_REPORT, .text = json};
    fl_socket_send(service->scheduler.delivery.router, peer, &reply, NULL);
    free(json);
    return FL_OK;
}

static fl_status list_paths(fl_service *service, fl_session *session, fl_slice asked, fl_error *err)
{
    if (asked.count > FL_MAX_LISTED_PATHS)
        return fl_fail(err, FL_ERR_REFUSED, "more than the limit of %d paths at once",
                       FL_MAX_LISTED_PATHS);
    const fl_dataset *dataset = session->stream.pipeline->dataset;
    int64_t start = (int64_t)asked.start, left = FL_MAX(fl_dataset_size(dataset) - start, 0);
    int count = (int)FL_MIN((int64_t)asked.count, left);
    const char **paths = fl_arena_alloc(&service->arena, count * sizeof *paths);
    for (int i = 0; i < count; i++) {
        char path[2 * PATH_MAX]; /* a shard's and its member's */
        fl_dataset_path(dataset, start + i, path, sizeof path);
        if (!paths || !(paths[i] = fl_arena_text(&service->arena, path, strlen(path))))
            return fl_fail_memory(err);
    }
    fl_message reply = {.type = FL_PATHS, .slice = asked, .paths = {count, paths}};
    fl_deliver_message(&service->scheduler.delivery, session, &reply);
    return FL_OK;
}

static fl_status act_in_session(fl_service *service, fl_session *session, const fl_message *message,
                                fl_error *err)
{
    session->last_heard = fl_now();
    if (message->type == FL_GET || message->type == FL_PING)
        fl_report_request(service, session, message);
    if (message->type == FL_GET)
        return fl_scheduler_ask(session, message, err);
    if (message->type == FL_LIST)
        return list_paths(service, session, message->slice, err);
    if (message->type == FL_CANCEL)
        fl_scheduler_cancel(session, message->id);
    else if (message->type == FL_PING)
        fl_deliver_message(&service->scheduler.delivery, session, &(fl_message){.type = FL_PONG});
    else
        session->gone = true;
    return FL_OK;
}

static fl_status act(fl_service *service, fl_bytes peer, const fl_message *message, fl_error *err)
{
    if (message->type >= FL_WELCOME)
        return fl_fail(err, FL_ERR_PROTOCOL, "the daemon knows no request of this type");
    if (message->type == FL_HELLO)
        return greet(service, peer, message, err);
    if (message->type == FL_STATS)
        return report(service, peer, err);
    fl_session *session = fl_scheduler_find(&service->scheduler, peer);
    if (session)
        return act_in_session(service, session, message, err);
    fl_message stranger = {.type = FL_STRANGER};
    fl_socket_send(service->scheduler.delivery.router, peer, &stranger, NULL);
    return FL_OK;
}

bool fl_service_receive(fl_service *service)
{
    void *router = service->scheduler.delivery.router;
    fl_frames frames;
    if (!fl_frames_receive(router, &frames))
        return false;
    fl_arena_reset(&service->arena);
    fl_bytes peer = fl_frame(&frames, 0);
    fl_message message = {0};
    fl_error err;
    fl_status status =
        frames.count == 2
            ? fl_message_decode(fl_frame(&frames, 1), &service->arena, &message, &err)
            : fl_fail(&err, FL_ERR_PROTOCOL, "a request is one frame, from a DEALER socket");
    if (status != FL_OK || act(service, peer, &message, &err) != FL_OK)
        fl_send_error(router, peer, message.id, &err);
    fl_frames_close(&frames);
    return true;
}

void fl_service_expire(fl_service *service)
{
    fl_scheduler *scheduler = &service->scheduler;
    int64_t now = fl_now();
    fl_session *session;
    TAILQ_FOREACH (session, &scheduler->sessions, link) {
        /* A ROUTER reveals that a peer has died only when something is sent to it. */
        if (now - session->last_heard > PROBED_AFTER)
            fl_deliver_message(&scheduler->delivery, session, &(fl_message){.type = FL_PONG});
        session->gone |= now - session->last_heard > FORGOTTEN_AFTER;
    }
    fl_slots_trim(&scheduler->slots);
}
