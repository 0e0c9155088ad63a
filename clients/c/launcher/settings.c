#include "clients/c/launcher/settings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <xxhash.h>

#include "clients/c/api.h"
#include "pipeline/protocol/launch.h"
#include "pipeline/protocol/message.h"
#include "pipeline/support/cores.h"
#include "pipeline/support/file.h"
#include "pipeline/support/text.h"

enum { DEFAULT_TIMEOUT_SECONDS = 300, MAX_RECIPE_NAME = 1024 };

/* The GPU's memory for running packets, of which a photo needs up to about 1 MB. */
enum { DEFAULT_WORK_AREA = 256 << 20 };

static fl_status check_range(const char *name, int64_t value, int64_t min, int64_t max,
                             fl_error *err)
{
    if (value < min || value > max)
        return fl_fail(err, FL_ERR_VALUE, "%s is %" PRId64 ", outside 0 to %" PRId64, name, value,
                       max);
    return FL_OK;
}

static fl_status check_numbers(const feedline_loader_options *o, fl_error *err)
{
    FL_TRY(check_range("threads", o->threads, 0, FL_MAX_THREADS, err));
    FL_TRY(check_range("batch_size", o->batch_size, 0, FL_MAX_BATCH, err));
    FL_TRY(check_range("seed", o->seed, -1, INT64_MAX, err));
    FL_TRY(check_range("table_descriptor", o->table_descriptor, 0, INT_MAX, err));
    FL_TRY(check_range("shared", o->shared, -1, 1, err));
    FL_TRY(check_range("prefetch", o->prefetch, 0, FL_MAX_IN_FLIGHT, err));
    FL_TRY(check_range("world_size", o->world_size, 0, FL_MAX_WORLD_SIZE, err));
    if ((o->rank == -1) != (o->world_size == 0))
        return fl_fail(err, FL_ERR_VALUE, "give both rank and world_size, or neither");
    FL_TRY(check_range("rank", o->rank, -1, o->world_size - 1, err));
    int64_t bytes;
    if (o->memory && (!fl_text_to_bytes(o->memory, &bytes) || bytes == 0))
        return fl_fail(err, FL_ERR_VALUE, "memory must be a size such as 512M or 8G, not '%s'",
                       o->memory);
    if (!(o->timeout >= 0) || !(o->poll_interval >= 0))
        return fl_fail(err, FL_ERR_VALUE, "timeout and poll_interval cannot be negative");
    return FL_OK;
}

static fl_status check_roles(const feedline_loader_options *o, fl_error *err)
{
    if (!o->recipe == !o->recipe_text)
        return fl_fail(err, FL_ERR_VALUE, "give one recipe, by name or as text");
    if (o->data && o->table_descriptor)
        return fl_fail(err, FL_ERR_VALUE, "give either data or table_descriptor");
    if (!o->endpoints)
        return o->keys ? fl_fail(err, FL_ERR_VALUE, "keys need an endpoint") : FL_OK;
    const char *own = o->recipe_text                   ? "a recipe of its own"
                      : o->data || o->table_descriptor ? "data"
                      : o->overrides                   ? "overrides"
                      : o->memory                      ? "memory"
                      : o->threads                     ? "threads"
                      : o->shared >= 0                 ? "shared"
                                                       : NULL;
    if (own)
        return fl_fail(err, FL_ERR_VALUE,
                       "a loader with an endpoint cannot have %s, which is for a daemon of its "
                       "own; give such things to `feedline serve`",
                       own);
    if (strlen(o->recipe) > MAX_RECIPE_NAME)
        return fl_fail(err, FL_ERR_VALUE, "a recipe's name has at most %d bytes", MAX_RECIPE_NAME);
    return FL_OK;
}

static fl_status keep_text(const char **text, fl_arena *arena, fl_error *err)
{
    if (*text && !(*text = fl_arena_text(arena, *text, strlen(*text))))
        return fl_fail_memory(err);
    return FL_OK;
}

static size_t count_of(const char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static fl_status keep_list(const char *const **list, fl_arena *arena, fl_error *err)
{
    size_t count = count_of(*list);
    const char **copy = fl_arena_alloc(arena, (count + 1) * sizeof *copy);
    if (!copy)
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        copy[i] = (*list)[i];
        FL_TRY(keep_text(&copy[i], arena, err));
    }
    *list = copy;
    return FL_OK;
}

/* A pass needs the last two to tell whether all its rows are blank. */
static fl_status keep_fields(fl_settings *s, const char *const **list, fl_texts *fields,
                             fl_error *err)
{
    static const char *const always[] = {"indices", "valid"};
    if (!*list)
        return FL_OK;
    size_t given = count_of(*list), count = 0;
    const char **names = fl_arena_alloc(&s->arena, (given + FL_COUNT(always) + 1) * sizeof *names);
    if (!names)
        return fl_fail_memory(err);
    for (size_t i = 0; i < given + FL_COUNT(always); i++) {
        const char *name = i < given ? (*list)[i] : always[i - given];
        if (fl_text_find(name, names) >= 0)
            continue;
        names[count] = name;
        FL_TRY(keep_text(&names[count++], &s->arena, err));
    }
    *fields = (fl_texts){(int)count, names};
    *list = NULL;
    return FL_OK;
}

/* So that editing the file does not break a restart. If it cannot be read, the daemon says why. */
static fl_status keep_recipe(fl_settings *s, fl_error *err)
{
    const char *text = s->options.recipe_text ? s->options.recipe_text : "";
    s->recipe_bytes = (fl_bytes){(const uint8_t *)text, strlen(text)};
    if (s->endpoint_count > 0 || !s->options.recipe)
        return FL_OK;
    fl_buffer file = {0};
    fl_status status = fl_file_read(s->options.recipe, FL_MAX_RECIPE_BYTES, &file, err);
    if (status == FL_OK) {
        text = fl_arena_text(&s->arena, (const char *)file.data, file.size);
        s->recipe_bytes = (fl_bytes){(const uint8_t *)text, file.size};
    }
    fl_buffer_free(&file);
    return text && status != FL_ERR_MEMORY ? FL_OK : fl_fail_memory(err);
}

/* The ranks of a job share a daemon if their tables have the same hash. */
static fl_status keep_table(fl_settings *s, int64_t given, fl_error *err)
{
    if (!given)
        return FL_OK;
    int table = fcntl((int)given, F_DUPFD_CLOEXEC, FL_TABLE_DESCRIPTOR + 1);
    s->options.table_descriptor = FL_MAX(table, 0);
    s->options.data = FL_TABLE_IN_MEMORY;
    char block[64 << 10];
    ssize_t size = -1;
    for (off_t at = 0; table >= 0 && (size = pread(table, block, sizeof block, at)) > 0; at += size)
        s->table_hash = XXH3_64bits_withSeed(block, size, s->table_hash);
    return size == 0 ? FL_OK : fl_fail(err, FL_ERR_VALUE, "cannot read table_descriptor: %m");
}

static fl_status keep_endpoints(fl_settings *s, fl_error *err)
{
    size_t count = count_of(s->options.endpoints);
    if (s->options.endpoints && (count == 0 || count > FL_MAX_ENDPOINTS))
        return fl_fail(err, FL_ERR_VALUE, "give 1 to %d endpoints, not %zu", FL_MAX_ENDPOINTS,
                       count);
    if (!(s->endpoints = fl_arena_alloc(&s->arena, count * sizeof *s->endpoints)))
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        FL_TRY(fl_endpoint_parse(s->options.endpoints[i], &s->endpoints[i], err));
    s->endpoint_count = (int)count;
    s->options.endpoints = NULL;
    return FL_OK;
}

/* Reconnecting and restarting come later, when the program may have changed its folder or its
 * environment. */
static fl_status keep_surroundings(fl_settings *s, fl_error *err)
{
    feedline_loader_options *o = &s->options;
    char path[PATH_MAX];
    s->folder = getcwd(path, sizeof path) ? path : ".";
    FL_TRY(keep_text(&s->folder, &s->arena, err));
    if (o->keys && realpath(o->keys, path))
        o->keys = path;
    FL_TRY(keep_text(&o->keys, &s->arena, err));
    if (getenv(FL_PYTHON_VARIABLE))
        o->python = getenv(FL_PYTHON_VARIABLE);
    FL_TRY(keep_text(&o->python, &s->arena, err));
    const char *program = o->program ? o->program : "feedline";
    o->program = *program != '/' && strchr(program, '/')
                     ? fl_text_format(&s->arena, "%s/%s", s->folder, program)
                     : fl_text_format(&s->arena, "%s", program);
    s->environment = (const char *const *)environ;
    return o->program ? keep_list(&s->environment, &s->arena, err) : fl_fail_memory(err);
}

/* Without a value the flag is left out. */
static const char **add_flag(const char **next, const char *flag, const char *value)
{
    if (value) {
        *next++ = flag;
        *next++ = value;
    }
    return next;
}

static fl_status list_arguments(fl_settings *s, fl_error *err)
{
    enum { OTHER_FLAGS = 4 };
    const feedline_loader_options *o = &s->options;
    size_t count = 2 * (OTHER_FLAGS + count_of(o->overrides));
    const char **next = fl_arena_alloc(&s->arena, (count + 1) * sizeof *next);
    const char *threads = fl_text_format(&s->arena, "%" PRId64, o->threads);
    if (!(s->arguments = next) || !threads)
        return fl_fail_memory(err);
    next = add_flag(next, "--threads", o->threads ? threads : NULL);
    next = add_flag(next, "--memory", o->memory);
    s->recipe_arguments = next;
    next = add_flag(next, "--data", o->data);
    for (const char *const *override = o->overrides; *override; override++)
        next = add_flag(next, "--set", *override);
    add_flag(next, "--", o->recipe ? o->recipe : "-");
    return FL_OK;
}

fl_status fl_settings_read(const feedline_loader_options *given, fl_settings *settings,
                           fl_error *err)
{
    feedline_loader_options *o = &settings->options;
    *o = (feedline_loader_options)FEEDLINE_LOADER_OPTIONS_INIT;
    feedline_loader_options checked = *o;
    FL_TRY(fl_api_options(given, &checked, sizeof checked, err));
    FL_TRY(check_numbers(&checked, err));
    FL_TRY(check_roles(&checked, err));
    *o = checked;
    FL_TRY(keep_table(settings, checked.table_descriptor, err));
    settings->last_batch = o->last_batch ? fl_text_find(o->last_batch, fl_last_batch_names) : -1;
    if (o->last_batch && settings->last_batch < 0) {
        fl_fail(err, FL_ERR_VALUE, "last_batch cannot be '%s'", o->last_batch);
        return fl_text_suggest(err, o->last_batch, fl_last_batch_names);
    }
    if (o->timeout == 0)
        o->timeout = DEFAULT_TIMEOUT_SECONDS;
    settings->gpu_limits = (fl_gpu_limits){DEFAULT_WORK_AREA, FL_GPU_PATIENCE};
    FL_TRY(fl_gpu_limits_from_environment(&settings->gpu_limits, err));
    const char **texts[] = {&o->recipe, &o->recipe_text, &o->data, &o->memory, &o->last_batch};
    for (size_t i = 0; i < FL_COUNT(texts); i++)
        FL_TRY(keep_text(texts[i], &settings->arena, err));
    FL_TRY(keep_list(&o->overrides, &settings->arena, err));
    FL_TRY(keep_endpoints(settings, err));
    FL_TRY(keep_fields(settings, &settings->options.fields, &settings->fields, err));
    FL_TRY(
        keep_fields(settings, &settings->options.optional_fields, &settings->optional_fields, err));
    FL_TRY(keep_fields(settings, &settings->options.annotated_fields, &settings->annotated_fields,
                       err));
    FL_TRY(keep_recipe(settings, err));
    FL_TRY(list_arguments(settings, err));
    return keep_surroundings(settings, err);
}

fl_status fl_settings_read_supervisor(const feedline_supervisor_options *given,
                                      fl_settings *settings, fl_error *err)
{
    feedline_supervisor_options o = FEEDLINE_SUPERVISOR_OPTIONS_INIT;
    FL_TRY(fl_api_options(given, &o, sizeof o, err));
    if (!o.endpoint || !o.arguments)
        return fl_fail(err, FL_ERR_VALUE, "a supervisor needs an endpoint and arguments");
    FL_TRY(fl_endpoint_parse(o.endpoint, &settings->bind, err));
    if (strchr(settings->bind.url, '*'))
        return fl_fail(err, FL_ERR_VALUE,
                       "a supervisor connects to its daemon, so %s must name one address and port",
                       o.endpoint);
    settings->options = (feedline_loader_options){
        .recipe_text = o.recipe_text, .keys = o.keys, .program = o.program, .python = o.python};
    settings->arguments = o.arguments;
    FL_TRY(keep_text(&settings->options.recipe_text, &settings->arena, err));
    FL_TRY(keep_list(&settings->arguments, &settings->arena, err));
    FL_TRY(keep_recipe(settings, err));
    return keep_surroundings(settings, err);
}

void fl_settings_free(fl_settings *settings)
{
    if (settings->options.table_descriptor)
        close((int)settings->options.table_descriptor);
    fl_arena_free(&settings->arena);
}
