#include "pipeline/server/report.h"

#include "pipeline/monitor/stats.h"

fl_status fl_report_start(fl_service *service, fl_error *err)
{
    fl_monitor *monitor = &service->scheduler.monitor;
    FL_TRY(fl_monitor_init(monitor, service->pipeline_count, err));
    for (int i = 0; i < service->pipeline_count; i++) {
        const fl_pipeline *pipeline = service->pipelines[i];
        monitor->recipes[i] =
            (fl_watched_recipe){pipeline->recipe, pipeline->dataset, &pipeline->state->counters};
    }
    return FL_OK;
}

void fl_report_request(fl_service *service, fl_session *session, const fl_message *message)
{
    fl_trainer *trainer = &session->trainer;
    fl_trainer_note_waits(trainer, (fl_waits){.total = (int64_t)message->waited,
                                              .transform = (int64_t)message->waited_for_transform,
                                              .upload = (int64_t)message->waited_for_upload});
    if (message->type != FL_GET)
        return;
    trainer->rank = message->rank;
    trainer->world_size = FL_MAX(message->world_size, 1);
    fl_monitor_join(&service->scheduler.monitor, trainer, session->stream.pipeline->recipe);
}

void fl_report_round(fl_service *service)
{
    fl_scheduler *scheduler = &service->scheduler;
    fl_timer_set(&scheduler->monitor.active, scheduler->slots.running > 0);
    fl_session *session;
    TAILQ_FOREACH (session, &scheduler->sessions, link)
        fl_timer_set(&session->trainer.sending, session->unsent_bytes > 0);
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
        count_cache(service->pipelines[i]->state->pixel_cache.cache, &g->pixel_entries,
                    &g->pixel_bytes);
    }
}

json_t *fl_report_new(const fl_service *service)
{
    const fl_scheduler *scheduler = &service->scheduler;
    fl_memory_usage buffers = fl_engine_buffer_usage(scheduler->engine);
    fl_gauges gauges = {
        .workers = service->pipelines[0]->config.workers,
        .readers = service->pipelines[0]->config.readers,
        .clients = scheduler->session_count,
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
    const fl_session *session;
    TAILQ_FOREACH (session, &scheduler->sessions, link)
        gauges.requests += session->request_count;
    return fl_stats_new(&scheduler->monitor, &gauges);
}

void fl_report_log(const fl_service *service, const fl_log *log)
{
    json_t *stats = fl_report_new(service);
    size_t trainers = json_array_size(json_object_get(stats, "trainers"));
    if (trainers > 0)
        fl_log_line(log, "%.0f images/s to %zu trainer%s: %s", fl_stat(stats, "images_per_second"),
                    trainers, trainers == 1 ? "" : "s",
                    fl_stat_text(json_object_get(stats, "verdict"), "sentence"));
    json_decref(stats);
}
