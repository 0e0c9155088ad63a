#include "pipeline/server/service.h"

#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/monitor/stats.h"
#include "pipeline/protocol/socket.h"
#include "pipeline/support/text.h"
#include "stages/batch/batch.h"

#define PROBE_AFTER_SILENCE (2 * FL_SECOND)
#define SESSION_TIMEOUT (60 * FL_SECOND)

/* Statistics */

fl_status fl_service_init_monitor(fl_service *service, fl_error *err)
{
    fl_monitor *monitor = &service->scheduler.monitor;
    FL_TRY(fl_monitor_init(monitor, service->pipeline_count, err));
    for (int i = 0; i < service->pipeline_count; i++) {
        const fl_pipeline *pipeline = service->pipelines[i];
        monitor->recipes[i] = (fl_watched_recipe){.recipe = pipeline->recipe,
                                                  .dataset = pipeline->dataset,
                                                  .counters = &pipeline->state->counters,
                                                  .index_cache = pipeline->state->index_cache,
                                                  .max_reads = pipeline->max_reads};
    }
    return FL_OK;
}

/* Passes on to the monitor what a `get` or a `ping` says about its sender. */
static void update_trainer(fl_service *service, fl_session *session, const fl_message *message)
{
    fl_trainer *trainer = &session->trainer;
    fl_trainer_update_waits(
        trainer, (fl_waits){.total = (int64_t)message->waited,
                            .transform = (int64_t)message->waited_for_transform,
                            .upload = (int64_t)message->waited_for_upload,
                            .sample_transform = (int64_t)message->waited_for_sample_transform});
    fl_trainer_count_gpu_times(trainer, message->gpu_stage_times.at,
                               message->gpu_stage_times.count);
    if (message->type != FL_GET)
        return;
    trainer->rank = message->rank;
    trainer->world_size = FL_MAX(message->world_size, 1);
    fl_monitor_add_trainer(&service->scheduler.monitor, trainer, session->stream.pipeline->recipe);
}

static void count_cache(const fl_sample_cache *cache, int64_t *entries, int64_t *bytes)
{
    fl_sample_cache_usage usage =
        cache ? fl_sample_cache_usage_of(cache) : (fl_sample_cache_usage){0};
    *entries += usage.entries;
    *bytes += usage.bytes;
}

static void count_caches(const fl_service *service, fl_gauges *g)
{
    for (int i = 0; i < service->pipeline_count; i++) {
        count_cache(service->pipelines[i]->state->indexes, &g->index_entries, &g->index_bytes);
        const fl_pixel_cache *pixels = &service->pipelines[i]->state->pixel_cache;
        count_cache(pixels->cache, &g->pixel_entries, &g->pixel_bytes);
        count_cache(pixels->pieces, &g->pixel_entries, &g->pixel_bytes);
    }
}

json_t *fl_service_stats(const fl_service *service)
{
    const fl_scheduler *scheduler = &service->scheduler;
    fl_memory_usage buffers = fl_engine_buffer_usage(scheduler->engine);
    fl_gauges gauges = {
        .workers = service->pipelines[0]->config.workers,
        .readers = service->pipelines[0]->config.readers,
        .instruction_set = fl_kernels_name(service->pipelines[0]->config.kernels),
        .clients = scheduler->sessions.count,
        .requests = scheduler->sessions.requests,
        .transport = service->transport,
        .slots = scheduler->slots.count,
        .slot_bytes = (int64_t)scheduler->slots.bytes,
        .slot_budget = (int64_t)scheduler->memory_ceilings.slots,
        .buffer_bytes = (int64_t)buffers.bytes,
        .buffer_peak = (int64_t)buffers.peak_bytes,
        .buffer_budget = (int64_t)scheduler->memory_limits.buffers,
        .waiting_for_memory = buffers.waiting,
        .leases = scheduler->delivery.leases,
        .copies = scheduler->delivery.copies,
        .batches = scheduler->slots.running,
    };
    count_caches(service, &gauges);
    fl_engine_queues(scheduler->engine, &gauges.reading, &gauges.ready);
    return fl_stats_new(&scheduler->monitor, &gauges);
}

void fl_service_log_verdict(const fl_service *service, const fl_log *log)
{
    json_t *stats = fl_service_stats(service);
    size_t trainers = json_array_size(json_object_get(stats, "trainers"));
    if (trainers > 0)
        fl_log_line(log, "%.0f images/s to %zu trainer%s: %s", fl_stat(stats, "images_per_second"),
                    trainers, trainers == 1 ? "" : "s",
                    fl_stat_text(json_object_get(stats, "verdict"), "sentence"));
    json_decref(stats);
}

/* Answering messages */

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

static const char *pixel_range_of(const fl_format *format)
{
    const fl_pack *pack = &format->pack;
    fl_dtype decoded = format->decode->dtype;
    if (!pack->normalize && decoded != FL_FLOAT32)
        return decoded == FL_UINT8 ? "0-255" : "0-65535";
    for (int channel = 0; pack->normalize && channel < FL_MAX_CHANNELS; channel++)
        if (pack->mean[channel] != 0 || pack->std[channel] != 1)
            return "standardized";
    return decoded == FL_FLOAT32 && format->decode->range.count == 0 ? "unbounded" : "0-1";
}

/* The field `matrices` starts from the decoded file, which annotations may not describe. */
static const char *coordinate_mismatch_of(const fl_format *format)
{
    if (format->objects.other_size == FL_OTHER_SIZE_SCALE)
        return "objects.other_size is scale; evaluate against annotations that have the files' "
               "sizes";
    if (format->objects.orientation == FL_ANNOTATED_STORED && format->decode->exif)
        return "objects.orientation is stored; to evaluate, set decode.exif to false";
    if (format->objects.orientation == FL_ANNOTATED_UPRIGHT && !format->decode->exif)
        return "objects.orientation is upright; to evaluate, set decode.exif to true";
    return NULL;
}

static fl_recipe_info recipe_info_of(const fl_pipeline *pipeline)
{
    const fl_recipe *recipe = pipeline->recipe;
    const fl_annotations *annotations = fl_dataset_annotations(pipeline->dataset);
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
        .streams = recipe->sampler.window > 0 ? (uint64_t)recipe->sampler.streams : 0,
        .group = recipe->sampler.window > 0 ? (uint64_t)recipe->sampler.group : 0,
        .runs = fl_sampler_runs(&pipeline->sampler),
        .classes = fl_dataset_classes(pipeline->dataset),
        .class_ids = annotations ? annotations->class_ids : (fl_texts){0},
        .has_text_class_ids = annotations && annotations->has_text_class_ids,
        .warnings = fl_pipeline_warnings(pipeline),
        .sends_labels = true,
        .label_columns = (uint64_t)fl_dataset_label_format(pipeline->dataset).columns,
        .pads_images = fl_format_pads_images(&recipe->format),
        .layout = fl_layout_names[recipe->format.pack.layout],
        .pixel_range = pixel_range_of(&recipe->format),
        .box_format = fl_box_format_names[recipe->format.box_format],
        .coordinates = fl_coordinate_unit_names[recipe->format.coordinates],
        .coordinate_mismatch = annotations ? coordinate_mismatch_of(&recipe->format) : NULL,
    };
}

/* NULL if the client can run this daemon's packets. */
static const char *why_no_packets(const fl_message *hello)
{
    if (hello->packet_version == 0)
        return "the client did not ask for packets";
    if (hello->packet_version != FL_PACKET_VERSION)
        return "the daemon's release lays packets out differently from the client's";
    if (hello->work_area < FL_MIN_WORK_AREA || hello->work_area > FL_MAX_WORK_AREA)
        return "the client's work area is not between 1 MiB and 1 TiB";
    return NULL;
}

/* A second hello from the same peer replaces its session. */
static fl_status handle_hello(fl_service *service, fl_bytes peer, const fl_message *hello,
                              fl_error *err)
{
    fl_scheduler *scheduler = &service->scheduler;
    fl_session *session = fl_sessions_find(&scheduler->sessions, peer);
    if (session)
        fl_scheduler_remove_session(scheduler, session);
    const fl_pipeline *pipeline = NULL;
    FL_TRY(find_pipeline(service, hello->recipe, &pipeline, err));
    FL_TRY(fl_scheduler_add_session(scheduler, peer, pipeline, &session, err));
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
    if ((welcome.recipe_info.runs_in_trainer = fl_recipe_runs_in_trainer(pipeline->recipe))) {
        welcome.recipe_info.no_packets = why_no_packets(hello);
        welcome.recipe_info.sends_packets = !welcome.recipe_info.no_packets;
        session->work_area = welcome.recipe_info.sends_packets ? hello->work_area : 0;
    }
    fl_deliver_message(&scheduler->delivery, session, &welcome);
    return FL_OK;
}

static fl_status handle_stats(const fl_service *service, fl_bytes peer, fl_error *err)
{
    json_t *stats = fl_service_stats(service);
    char *json = fl_stats_dump(stats);
    json_decref(stats);
    if (!json)
        return fl_fail_memory(err);
    fl_message reply = {.type = FL_REPORT, .text = json};
    fl_socket_send(service->scheduler.delivery.router, peer, &reply, NULL);
    free(json);
    return FL_OK;
}

static fl_status handle_list(fl_service *service, fl_session *session, fl_slice range,
                             fl_error *err)
{
    if (range.count > FL_MAX_LISTED_PATHS)
        return fl_fail(err, FL_ERR_REFUSED, "more than the limit of %d paths at once",
                       FL_MAX_LISTED_PATHS);
    const fl_dataset *dataset = session->stream.pipeline->dataset;
    int64_t start = (int64_t)range.start, left = FL_MAX(fl_dataset_size(dataset) - start, 0);
    int count = (int)FL_MIN((int64_t)range.count, left);
    const char **paths = fl_arena_alloc(&service->arena, count * sizeof *paths);
    for (int i = 0; i < count; i++) {
        char path[2 * PATH_MAX]; /* room for a shard's path and a member's name */
        fl_dataset_path(dataset, start + i, path, sizeof path);
        if (!paths || !(paths[i] = fl_arena_text(&service->arena, path, strlen(path))))
            return fl_fail_memory(err);
    }
    fl_message reply = {.type = FL_PATHS, .slice = range, .paths = {count, paths}};
    fl_deliver_message(&service->scheduler.delivery, session, &reply);
    return FL_OK;
}

/* The reply is kept short, since this thread also delivers every client's batches. */
static fl_status handle_get_labels(fl_service *service, fl_session *session, fl_slice range,
                                   fl_error *err)
{
    const fl_dataset *dataset = session->stream.pipeline->dataset;
    size_t size = fl_label_size((uint64_t)fl_dataset_label_format(dataset).columns);
    int64_t start = (int64_t)range.start, left = FL_MAX(fl_dataset_size(dataset) - start, 0);
    int64_t count = (int64_t)FL_MIN(range.count, FL_MAX(FL_LABEL_BYTES / size, 1));
    count = FL_MIN(count, left);
    uint8_t *labels = fl_arena_alloc(&service->arena, count * size);
    if (!labels)
        return fl_fail_memory(err);
    for (int64_t i = 0; i < count; i++)
        fl_dataset_label(dataset, start + i, labels + i * size);
    if (count > 0) /* this also fails if any of those labels was damaged */
        FL_TRY(fl_dataset_verify(dataset, start, err));
    fl_message reply = {.type = FL_LABELS, .slice = range, .labels = {labels, count * size}};
    fl_deliver_message(&service->scheduler.delivery, session, &reply);
    return FL_OK;
}

/* It tells of an outage of remote storage, so that a loader whose time runs out can say why. */
static void send_pong(fl_service *service, fl_session *session)
{
    const fl_remote *remote = session->stream.pipeline->recipe->remote;
    fl_message pong = {.type = FL_PONG};
    fl_traffic traffic = {0};
    char outage[4 * sizeof traffic.outage];
    if (remote)
        fl_remote_traffic(remote, &traffic);
    if (traffic.in_flight > 0 && *traffic.outage) {
        fl_text_escape(traffic.outage, outage, sizeof outage);
        pong.text = outage;
    }
    fl_deliver_message(&service->scheduler.delivery, session, &pong);
}

static fl_status handle_in_session(fl_service *service, fl_session *session,
                                   const fl_message *message, fl_error *err)
{
    session->last_message_at = fl_now();
    switch (message->type) {
    case FL_GET:
        update_trainer(service, session, message);
        return fl_session_add_request(session, message, err);
    case FL_LIST:
        return handle_list(service, session, message->slice, err);
    case FL_GET_LABELS:
        return handle_get_labels(service, session, message->slice, err);
    case FL_CANCEL:
        fl_scheduler_cancel(session, message->id);
        return FL_OK;
    case FL_PING:
        update_trainer(service, session, message);
        send_pong(service, session);
        return FL_OK;
    default:
        assert(message->type == FL_BYE); /* handle_message has dealt with every other type */
        fl_session_set_gone(session);
        return FL_OK;
    }
}

static fl_status handle_message(fl_service *service, fl_bytes peer, const fl_message *message,
                                fl_error *err)
{
    if (message->type >= FL_WELCOME)
        return fl_fail(err, FL_ERR_PROTOCOL, "the daemon knows no request of this type");
    if (message->type == FL_HELLO)
        return handle_hello(service, peer, message, err);
    if (message->type == FL_STATS)
        return handle_stats(service, peer, err);
    fl_session *session = fl_sessions_find(&service->scheduler.sessions, peer);
    if (session)
        return handle_in_session(service, session, message, err);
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
    if (status != FL_OK || handle_message(service, peer, &message, &err) != FL_OK)
        fl_send_error(router, peer, message.id, &err);
    fl_frames_close(&frames);
    return true;
}

void fl_service_expire(fl_service *service)
{
    fl_scheduler *scheduler = &service->scheduler;
    int64_t now = fl_now();
    fl_session *session;
    TAILQ_FOREACH (session, &scheduler->sessions.all, link) {
        /* A ROUTER reveals that a peer has died only when something is sent to it. */
        if (now - session->last_message_at > PROBE_AFTER_SILENCE)
            send_pong(service, session);
        if (now - session->last_message_at > SESSION_TIMEOUT)
            fl_session_set_gone(session);
    }
    fl_slots_trim(&scheduler->slots);
}
