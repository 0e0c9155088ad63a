#include "pipeline/server/report.h"

#include "pipeline/support/text.h"

static json_t *name_of(const char *name)
{
    char safe[FL_MESSAGE_SIZE];
    return json_string(fl_text_escape(name, safe, sizeof safe));
}

static json_t *describe_feed(const fl_feed *feed)
{
    const fl_counters *counters = &feed->counters;
    json_t *stages = json_array();
    for (int i = 0; i < feed->recipe->stage_count; i++) {
        double seconds = fl_seconds(fl_counters_sum(counters, FL_COUNT_STAGE_TIME + i));
        json_t *name = name_of(fl_stage_label(&feed->recipe->stages[i]));
        json_array_append_new(stages, json_pack("{s:o, s:f}", "name", name, "seconds", seconds));
    }
    return json_pack("{s:o, s:I, s:I, s:I, s:f, s:o}", "name", name_of(feed->recipe->name),
                     "images_computed", (json_int_t)fl_counters_sum(counters, FL_COUNT_IMAGES),
                     "bad_samples", (json_int_t)fl_counters_sum(counters, FL_COUNT_BAD_SAMPLES),
                     "bytes_read", (json_int_t)fl_counters_sum(counters, FL_COUNT_BYTES_READ),
                     "read_seconds", fl_seconds(fl_counters_sum(counters, FL_COUNT_READ_TIME)),
                     "stages", stages);
}

char *fl_report_new(const fl_service *service)
{
    const fl_scheduler *scheduler = &service->scheduler;
    json_t *recipes = json_array();
    for (int i = 0; i < service->feed_count; i++)
        json_array_append_new(recipes, describe_feed(service->feeds[i]));
    json_t *report = json_pack(
        "{s:f, s:i, s:i, s:i, s:I, s:I, s:I, s:o}", "cpu_seconds",
        fl_seconds(fl_clock_read(CLOCK_PROCESS_CPUTIME_ID)), "threads",
        service->feeds[0]->tuning.workers, "clients", scheduler->session_count, "slots",
        scheduler->slots.count, "slot_bytes", (json_int_t)scheduler->slots.bytes, "batches_leased",
        (json_int_t)scheduler->courier.leases, "batches_copied",
        (json_int_t)scheduler->courier.copies, "recipes", recipes);
    char *text = json_dumps(report, JSON_COMPACT);
    json_decref(report);
    return text;
}
