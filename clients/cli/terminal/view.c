#include "clients/cli/terminal/view.h"

#include <math.h>
#include <string.h>

#include "clients/cli/terminal/figures.h"

enum { GAP = 3, TIME_COLUMNS = 9, NAME_COLUMNS = 32, BAR_COLUMNS = 48, WAIT_BAR_COLUMNS = 12 };

static fl_figure count_of(const json_t *object, const char *key)
{
    return fl_figure_count(fl_stat(object, key));
}

static fl_figure bytes_of(const json_t *object, const char *key)
{
    return fl_figure_bytes(fl_stat(object, key));
}

static const char *bottleneck_of(const json_t *stats)
{
    return fl_stat_text(json_object_get(stats, "verdict"), "bottleneck");
}

static fl_style verdict_style(const json_t *stats)
{
    const char *bottleneck = bottleneck_of(stats);
    if (strcmp(bottleneck, "idle") == 0)
        return FL_FAINT;
    return strcmp(bottleneck, "trainer") == 0 ? FL_GOOD : FL_WARN;
}

/* The columns that the longest of the list's texts takes, within limits. */
static int widest(const json_t *list, const char *key, int least)
{
    size_t i;
    const json_t *each;
    json_array_foreach (list, i, each) {
        int columns = fl_screen_measure(fl_stat_text(each, key));
        least = FL_MAX(least, columns);
    }
    return FL_MIN(least, NAME_COLUMNS);
}

static void draw_heading(fl_screen *s, const char *endpoint, const json_t *stats)
{
    fl_screen_put(s, FL_BOLD, "feedline");
    fl_screen_put(s, FL_FAINT, "   up %s   %s",
                  fl_figure_duration(fl_stat(stats, "uptime_seconds")).text, endpoint);
    fl_screen_newline(s);
    fl_screen_paragraph(s, verdict_style(stats),
                        fl_stat_text(json_object_get(stats, "verdict"), "sentence"));
    fl_screen_newline(s);
}

static void draw_figures(fl_screen *s, const json_t *stats)
{
    const json_t *busy = json_object_get(stats, "busy"), *queues = json_object_get(stats, "queues");
    const char *instruction_set = fl_stat_text(stats, "instruction_set");
    fl_screen_phrase(s, FL_BOLD, GAP, "%s images/s", count_of(stats, "images_per_second").text);
    fl_screen_phrase(s, FL_PLAIN, GAP, "%s/s", bytes_of(stats, "bytes_per_second").text);
    fl_screen_phrase(s, FL_PLAIN, GAP, "workers %.0f%% busy", 100 * fl_stat(busy, "workers"));
    if (fl_stat(busy, "gpu") > 0)
        fl_screen_phrase(s, FL_PLAIN, GAP, "GPU %.0f%% busy", 100 * fl_stat(busy, "gpu"));
    if (fl_stat(stats, "gpu_decoded_share") > 0)
        fl_screen_phrase(s, FL_PLAIN, GAP, "%.0f%% decoded on a GPU",
                         100 * fl_stat(stats, "gpu_decoded_share"));
    fl_screen_phrase(s, FL_PLAIN, GAP, "%.1f of %.0f cores", fl_stat(stats, "cpu_cores"),
                     fl_stat(stats, "threads"));
    fl_screen_newline(s);
    fl_screen_phrase(s, FL_FAINT, GAP, "%s images in all", count_of(stats, "images_total").text);
    fl_screen_phrase(s, FL_FAINT, GAP, "memory %s", bytes_of(stats, "resident_bytes").text);
    if (*instruction_set) /* an older daemon does not say */
        fl_screen_phrase(s, FL_FAINT, GAP, "%s kernels", instruction_set);
    fl_screen_phrase(s, FL_FAINT, GAP, "%.0f requests, %.0f reading, %.0f ready",
                     fl_stat(queues, "requests"), fl_stat(queues, "reading"),
                     fl_stat(queues, "ready"));
    fl_screen_newline(s);
}

static void draw_time_axis(fl_screen *s, int margin, int seconds)
{
    fl_screen_cell(s, FL_PLAIN, margin, "%s", "");
    fl_screen_put(s, FL_FAINT, "%d s ago", seconds);
    fl_screen_cell(s, FL_FAINT, s->column - margin - seconds, "%s", seconds > 12 ? "now" : "");
    fl_screen_newline(s);
}

/* A column for each second, the newest on the right. */
static void draw_graph(fl_screen *s, const json_t *history, int rows)
{
    int margin = (int)sizeof "100,000", count = (int)json_array_size(history);
    int columns = FL_MIN(s->width - margin, FL_HISTORY_SECONDS), first = count - columns;
    double peak = 1;
    for (int i = FL_MAX(first, 0); i < count; i++)
        peak = fmax(peak, json_number_value(json_array_get(history, i)));
    fl_screen_newline(s);
    for (int row = rows - 1; row >= 0; row--) {
        fl_figure label = fl_figure_count(row == 0 ? 0 : peak);
        fl_screen_cell(s, FL_FAINT, 1 - margin, "%s",
                       row == 0 || row == rows - 1 ? label.text : "");
        fl_screen_put(s, FL_FAINT, "%s", s->unicode ? "│" : "|");
        for (int i = first; i < count; i++) {
            double rate = i < 0 ? 0 : json_number_value(json_array_get(history, i));
            fl_screen_level(s, FL_ACCENT, rate / peak * rows - row);
        }
        fl_screen_newline(s);
    }
    draw_time_axis(s, margin, columns);
}

typedef struct {
    int name_columns;
    double longest;
    const char *bottleneck;
} stage_scale;

static void draw_stage(fl_screen *s, const stage_scale *scale, const char *name, bool on_gpu,
                       double seconds)
{
    bool limits = strcmp(on_gpu ? "gpu" : name, scale->bottleneck) == 0 ||
                  (strcmp(name, "read") == 0 && strncmp(scale->bottleneck, "storage_", 8) == 0);
    fl_style style = seconds > 0 ? FL_PLAIN : FL_FAINT;
    fl_screen_cell(s, style, scale->name_columns, "  %s%s", name, on_gpu ? " (GPU)" : "");
    fl_screen_cell(s, style, -TIME_COLUMNS, "%s",
                   seconds > 0 ? fl_figure_milliseconds(seconds).text : "-");
    fl_screen_cell(s, FL_PLAIN, 2, "%s", "");
    fl_screen_bar(s, limits ? FL_WARN : FL_ACCENT, FL_MIN(s->width - s->column, BAR_COLUMNS),
                  seconds / scale->longest);
    fl_screen_newline(s);
}

static void draw_stages(fl_screen *s, const json_t *recipe, const char *bottleneck)
{
    const json_t *stages = json_object_get(recipe, "stages"), *stage;
    double read = fl_stat(recipe, "read_seconds_per_image");
    bool uses_gpu = fl_stat(json_array_get(stages, 0), "gpu_seconds") > 0; /* the upload's time */
    int columns = widest(stages, "name", 0) + (uses_gpu ? 8 : 2);
    stage_scale scale = {FL_MIN(columns, s->width / 2), fmax(read, 1e-9), bottleneck};
    size_t i;
    json_array_foreach (stages, i, stage)
        scale.longest = fmax(scale.longest, fmax(fl_stat(stage, "seconds_per_image"),
                                                 fl_stat(stage, "gpu_seconds_per_image")));
    draw_stage(s, &scale, "read", false, read);
    json_array_foreach (stages, i, stage) {
        const char *name = fl_stat_text(stage, "name");
        draw_stage(s, &scale, name, false, fl_stat(stage, "seconds_per_image"));
        if (fl_stat(stage, "gpu_seconds") > 0)
            draw_stage(s, &scale, name, true, fl_stat(stage, "gpu_seconds_per_image"));
    }
}

static void draw_storage(fl_screen *s, const json_t *storage)
{
    double hits = fl_stat(storage, "cache_hits"), misses = fl_stat(storage, "cache_misses");
    fl_screen_put(s, FL_PLAIN, "  remote");
    fl_screen_phrase(s, FL_FAINT, GAP, "%s requests/s",
                     count_of(storage, "requests_per_second").text);
    fl_screen_phrase(s, FL_FAINT, GAP, "%s/s", bytes_of(storage, "bytes_per_second").text);
    fl_screen_phrase(
        s, FL_FAINT, GAP, "latency %s",
        fl_figure_milliseconds(fl_stat(json_object_get(storage, "latency_seconds"), "p50")).text);
    fl_screen_phrase(s, FL_FAINT, GAP, "%.0f%% cached", 100 * hits / fmax(hits + misses, 1));
    if (fl_stat(storage, "retries") > 0)
        fl_screen_phrase(s, FL_WARN, GAP, "%s retries", count_of(storage, "retries").text);
    fl_screen_newline(s);
}

static void draw_recipe(fl_screen *s, const json_t *recipe, const char *bottleneck)
{
    const json_t *latency = json_object_get(recipe, "latency_seconds");
    fl_screen_newline(s);
    fl_screen_put(s, FL_BOLD, "%s", fl_stat_text(recipe, "name"));
    fl_screen_phrase(s, FL_FAINT, GAP, "%s images/s", count_of(recipe, "images_per_second").text);
    fl_screen_phrase(s, FL_FAINT, GAP, "latency %s, p99 %s",
                     fl_figure_milliseconds(fl_stat(latency, "p50")).text,
                     fl_figure_milliseconds(fl_stat(latency, "p99")).text);
    if (fl_stat(recipe, "batches_shared") > 0)
        fl_screen_phrase(s, FL_FAINT, GAP, "%s shared", count_of(recipe, "batches_shared").text);
    if (fl_stat(recipe, "bad_samples") > 0)
        fl_screen_phrase(s, FL_BAD, GAP, "%s bad", count_of(recipe, "bad_samples").text);
    fl_screen_newline(s);
    if (json_object_get(recipe, "storage"))
        draw_storage(s, json_object_get(recipe, "storage"));
    if (fl_stat(recipe, "images_per_second") > 0)
        draw_stages(s, recipe, bottleneck);
}

/* The columns after a trainer's name, in the order in which a narrow screen keeps them. */
enum { WAITING, RATE, RANK, EPOCH, POSITION, VIA, RECIPE, COLUMNS };
static const char *const titles[COLUMNS] = {"waiting",  "images/s", "rank",  "epoch",
                                            "position", "via",      "recipe"};

typedef struct {
    int name;
    int widths[COLUMNS]; /* 0 for one that is left out */
} table_layout;

static table_layout lay_out_table(const fl_screen *s, const json_t *stats)
{
    const json_t *trainers = json_object_get(stats, "trainers");
    table_layout layout = {widest(trainers, "name", 7), {8, 10, 9, 7, 12, 5}};
    layout.name = FL_MIN(layout.name, s->width / 3);
    if (json_array_size(json_object_get(stats, "recipes")) > 1)
        layout.widths[RECIPE] = 2 + widest(trainers, "recipe", 6);
    for (int column = 0, used = layout.name; column < COLUMNS; column++)
        if ((used += layout.widths[column]) > s->width)
            layout.widths[column] = 0;
    return layout;
}

static void draw_row(fl_screen *s, const table_layout *layout, fl_style style, const char *name,
                     const char *const cells[COLUMNS])
{
    static const int order[COLUMNS] = {RECIPE, RANK, VIA, EPOCH, POSITION, RATE, WAITING};
    fl_screen_cell(s, style, layout->name, "%s", name);
    for (int i = 0; i < COLUMNS; i++)
        fl_screen_cell(s, style, -layout->widths[order[i]], "%s", cells[order[i]]);
}

static void draw_trainer(fl_screen *s, const table_layout *layout, const json_t *t, fl_style tone)
{
    fl_figure rate = count_of(t, "images_per_second"), epoch = count_of(t, "epoch"),
              position = count_of(t, "position"), waiting, rank;
    snprintf(waiting.text, sizeof waiting.text, "%.0f%%", 100 * fl_stat(t, "waiting"));
    snprintf(rank.text, sizeof rank.text, "%.0f/%.0f", fl_stat(t, "rank"),
             fl_stat(t, "world_size"));
    draw_row(s, layout, FL_PLAIN, fl_stat_text(t, "name"),
             (const char *const[]){waiting.text, rate.text, rank.text, epoch.text, position.text,
                                   fl_stat_text(t, "transport"), fl_stat_text(t, "recipe")});
    fl_screen_cell(s, FL_PLAIN, 2, "%s", "");
    fl_screen_bar(s, tone, FL_MIN(s->width - s->column, WAIT_BAR_COLUMNS), fl_stat(t, "waiting"));
    fl_screen_newline(s);
}

static void draw_trainers(fl_screen *s, const json_t *stats)
{
    const json_t *trainers = json_object_get(stats, "trainers"), *trainer;
    if (json_array_size(trainers) == 0)
        return;
    table_layout layout = lay_out_table(s, stats);
    fl_screen_newline(s);
    draw_row(s, &layout, FL_BOLD, "trainer", titles);
    fl_screen_newline(s);
    size_t i;
    json_array_foreach (trainers, i, trainer)
        draw_trainer(s, &layout, trainer, verdict_style(stats));
}

static void draw_bad_samples(fl_screen *s, const json_t *recipe)
{
    size_t i;
    const json_t *sample;
    json_array_foreach (json_object_get(recipe, "latest_bad_samples"), i, sample) {
        if (i == 0) {
            fl_screen_newline(s);
            fl_screen_put(s, FL_BOLD, "latest bad samples of %s", fl_stat_text(recipe, "name"));
            fl_screen_newline(s);
        }
        fl_screen_put(s, FL_PLAIN, "  %s:", fl_stat_text(sample, "path"));
        fl_screen_paragraph(s, FL_FAINT, fl_stat_text(sample, "reason"));
    }
}

void fl_view_draw(fl_screen *screen, const char *endpoint, const json_t *stats, int graph_rows)
{
    const json_t *recipes = json_object_get(stats, "recipes"), *recipe;
    size_t i;
    draw_heading(screen, endpoint, stats);
    draw_figures(screen, stats);
    if (graph_rows > 0)
        draw_graph(screen, json_object_get(stats, "history"), graph_rows);
    json_array_foreach (recipes, i, recipe)
        draw_recipe(screen, recipe, bottleneck_of(stats));
    draw_trainers(screen, stats);
    json_array_foreach (recipes, i, recipe)
        draw_bad_samples(screen, recipe);
}
