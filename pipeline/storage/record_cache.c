#include "pipeline/storage/record_cache.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

enum { QUEUE_BYTES = 4 << 20, QUEUE_RECORDS = 4096, CHUNK_BYTES = 2 << 20 };

/* How long a record may wait for others, to be written with them. A kill loses that much work. */
#define WRITE_DELAY (100 * FL_MILLISECOND)

/* A chunk is read ahead only once, or a file that memory cannot hold would keep the disk busy. */
enum { CHUNK_UNTOUCHED, CHUNK_WANTED, CHUNK_READ };

typedef struct {
    fl_record records[QUEUE_RECORDS];
    size_t count, size;
    uint8_t data[QUEUE_BYTES];
} queue;

struct fl_record_cache {
    fl_record_cache_opts opts;
    fl_record_file file;
    _Atomic uint8_t *chunks;
    size_t chunk_count;
    pthread_t thread;
    bool has_thread;
    int users;

    /* The thread's own. */
    uint64_t written;
    bool has_logged;
    uint8_t old_record[QUEUE_BYTES];

    pthread_mutex_t lock; /* guards the rest, and is never held while the file is used */
    pthread_cond_t has_work, has_written;
    fl_record_cache_state state;
    size_t room;        /* of a queue; 0 if no more records are taken */
    int64_t write_time; /* of the filling queue, if that has any records */
    bool wants_chunks, is_writing, is_closing;
    queue *filling, queues[2];
};

static void set_problem(fl_record_cache_state *state, const char *text)
{
    snprintf(state->problem, sizeof state->problem, "%.*s", (int)sizeof state->problem - 1, text);
}

static void log_problem(fl_record_cache *cache, const fl_error *err)
{
    if (!cache->has_logged)
        fl_log_line(&cache->opts.log, "cannot keep %s in %s: %s", cache->opts.what,
                    cache->opts.path, err->message);
    cache->has_logged = true;
}

/* The cache's thread */

static void read_wanted_chunks(fl_record_cache *cache)
{
    for (size_t i = 0; i < cache->chunk_count; i++) {
        if (cache->chunks[i] != CHUNK_WANTED)
            continue;
        cache->chunks[i] = CHUNK_READ;
        fl_record_file_read_ahead(&cache->file, (int64_t)i * CHUNK_BYTES,
                                  (int64_t)(i + 1) * CHUNK_BYTES);
    }
}

/* A record is made again if it was not in memory, or if another process was making it too. */
static void drop_stored_records(fl_record_cache *cache, queue *q)
{
    const uint8_t *data = q->data;
    const fl_record *end = q->records + q->count;
    q->count = q->size = 0;
    for (const fl_record *r = q->records; r < end; data += fl_record_padded(r++->size)) {
        if (fl_record_file_read(&cache->file, r->key, cache->old_record, r->size, NULL) &&
            memcmp(cache->old_record, data, r->size) == 0)
            continue;
        memmove(q->data + q->size, data, fl_record_padded(r->size));
        q->size += fl_record_padded(r->size);
        q->records[q->count++] = *r;
    }
}

/* Called with the lock, which it releases meanwhile. */
static void write_queue(fl_record_cache *cache)
{
    queue *q = cache->filling;
    cache->filling = &cache->queues[q == cache->queues];
    cache->is_writing = true;
    pthread_mutex_unlock(&cache->lock);

    fl_error err;
    drop_stored_records(cache, q);
    /* Overwriting its own records would gain nothing, and wear the disk in every epoch. */
    bool is_full = cache->written + q->size > cache->file.ring_size;
    fl_status status = FL_OK;
    if (is_full)
        status = fl_fail(&err, FL_ERR_VALUE, "it is too small for all of them");
    else if (q->count > 0)
        status = fl_record_file_append(&cache->file, q->records, q->count,
                                       (fl_bytes){q->data, q->size}, &err);
    if (status != FL_OK)
        log_problem(cache, &err);

    pthread_mutex_lock(&cache->lock);
    if (status != FL_OK) {
        set_problem(&cache->state, err.message);
    } else if (q->count > 0) {
        cache->written += q->size;
        cache->state.stored += (int64_t)q->count;
        cache->state.bytes = fl_record_file_used(&cache->file);
        cache->state.has_wrapped = fl_record_file_has_wrapped(&cache->file);
        *cache->state.problem = '\0';
    }
    if (is_full)
        cache->room = cache->filling->count = cache->filling->size = 0;
    q->count = q->size = 0;
    cache->is_writing = false;
    pthread_cond_broadcast(&cache->has_written);
}

static void *run_thread(void *context)
{
    fl_record_cache *cache = context;
    pthread_mutex_lock(&cache->lock);
    while (!cache->is_closing || cache->filling->count > 0) {
        if (cache->filling->count > 0 && (cache->is_closing || fl_now() >= cache->write_time)) {
            write_queue(cache);
        } else if (cache->wants_chunks) {
            cache->wants_chunks = false;
            pthread_mutex_unlock(&cache->lock);
            read_wanted_chunks(cache);
            pthread_mutex_lock(&cache->lock);
        } else if (cache->filling->count > 0) {
            struct timespec deadline = fl_timespec(cache->write_time);
            pthread_cond_timedwait(&cache->has_work, &cache->lock, &deadline);
        } else {
            pthread_cond_wait(&cache->has_work, &cache->lock);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    return NULL;
}

/* Opening */

static void start_state(fl_record_cache_state *state, const char *path, const fl_record_file *file)
{
    *state = (fl_record_cache_state){.bytes = fl_record_file_used(file),
                                     .limit = (int64_t)file->mapping.size,
                                     .has_wrapped = fl_record_file_has_wrapped(file)};
    snprintf(state->path, sizeof state->path, "%s", path);
}

static void describe_objection(const fl_record_cache_opts *opts, fl_record_cache_state *state)
{
    start_state(state, opts->path, &(fl_record_file){0});
    set_problem(state, opts->objection);
}

static void open_file(fl_record_cache *cache, const char *path)
{
    fl_error err;
    bool can_write = fl_record_file_open(&cache->file, path, cache->opts.limit, &err) == FL_OK;
    if (!can_write) {
        fl_record_file_close(&cache->file);
        if (fl_record_file_open_to_read(&cache->file, path, &(fl_error){0}) != FL_OK)
            fl_record_file_close(&cache->file);
    }
    start_state(&cache->state, path, &cache->file);
    if (can_write)
        cache->room = FL_MIN(cache->file.ring_size / 8, QUEUE_BYTES);
    else
        set_problem(&cache->state, err.message);
    if (!can_write && !cache->file.mapping.data)
        log_problem(cache, &err);
}

static fl_status start_thread(fl_record_cache *cache, fl_error *err)
{
    cache->chunk_count = cache->file.mapping.size / CHUNK_BYTES + 1;
    if (!(cache->chunks = calloc(cache->chunk_count, sizeof *cache->chunks)))
        return fl_fail_memory(err);
    FL_TRY(fl_thread_start(&cache->thread, "record-cache", run_thread, cache, err));
    cache->has_thread = true;
    return FL_OK;
}

fl_status fl_record_cache_open(const fl_record_cache_opts *opts, fl_record_cache **cache,
                               fl_error *err)
{
    /* The buffers take memory only as far as they are used. */
    fl_record_cache *c = *cache = calloc(1, sizeof *c);
    if (!c)
        return fl_fail_memory(err);
    c->opts = *opts;
    c->users = 1;
    c->filling = c->queues;
    pthread_mutex_init(&c->lock, NULL);
    fl_condition_init(&c->has_work);
    fl_condition_init(&c->has_written);
    c->file.descriptor = -1;
    if (opts->objection)
        describe_objection(opts, &c->state);
    else
        open_file(c, opts->path);
    fl_status status = c->file.mapping.data ? start_thread(c, err) : FL_OK;
    if (status != FL_OK)
        fl_record_cache_close(cache);
    return status;
}

fl_record_cache *fl_record_cache_share(fl_record_cache *cache, const fl_record_cache_opts *opts)
{
    const fl_record_cache_opts *own = &cache->opts;
    if (own->objection || opts->objection || strcmp(own->path, opts->path) != 0 ||
        own->limit != opts->limit || own->waits != opts->waits)
        return NULL;
    cache->users++;
    return cache;
}

void fl_record_cache_close(fl_record_cache **cache)
{
    fl_record_cache *c = *cache;
    *cache = NULL;
    if (!c || --c->users > 0)
        return;
    pthread_mutex_lock(&c->lock);
    c->is_closing = true;
    pthread_cond_signal(&c->has_work);
    pthread_mutex_unlock(&c->lock);
    if (c->has_thread)
        pthread_join(c->thread, NULL);
    fl_record_file_close(&c->file);
    pthread_cond_destroy(&c->has_work);
    pthread_cond_destroy(&c->has_written);
    pthread_mutex_destroy(&c->lock);
    free((void *)c->chunks);
    free(c);
}

void fl_record_cache_peek(const fl_record_cache_opts *opts, fl_record_cache_state *state)
{
    if (opts->objection) {
        describe_objection(opts, state);
        return;
    }
    fl_record_file file;
    fl_error err;
    bool is_sound = fl_record_file_open_to_read(&file, opts->path, &err) == FL_OK;
    start_state(state, opts->path, &file);
    fl_record_file_close(&file);
    if (fl_local_check_writable(opts->path, &err) != FL_OK) {
        set_problem(state, err.message);
    } else if (!is_sound || (opts->limit && opts->limit != state->limit)) {
        state->bytes = 0;
        state->has_wrapped = false;
        state->limit = opts->limit ? opts->limit : FL_DEFAULT_CACHE_SIZE;
    }
}

/* Use */

static void want_chunk(fl_record_cache *cache, const uint8_t *byte)
{
    _Atomic uint8_t *chunk = &cache->chunks[(byte - cache->file.mapping.data) / CHUNK_BYTES];
    uint8_t untouched = CHUNK_UNTOUCHED;
    if (*chunk != untouched || !atomic_compare_exchange_strong(chunk, &untouched, CHUNK_WANTED))
        return;
    pthread_mutex_lock(&cache->lock);
    cache->wants_chunks = true;
    pthread_cond_signal(&cache->has_work);
    pthread_mutex_unlock(&cache->lock);
}

bool fl_record_cache_get(fl_record_cache *cache, uint64_t key, void *out, size_t size)
{
    if (!cache->file.mapping.data)
        return false;
    fl_bytes absent = {0};
    bool found = fl_record_file_read(&cache->file, key, out, size, &absent);
    if (!absent.data)
        return found;
    want_chunk(cache, absent.data);
    want_chunk(cache, absent.data + absent.size - 1);
    return cache->opts.waits && fl_record_file_read(&cache->file, key, out, size, NULL);
}

static void write_at(fl_record_cache *cache, int64_t time)
{
    cache->write_time = time;
    pthread_cond_signal(&cache->has_work);
}

static bool has_room(const fl_record_cache *cache, size_t size)
{
    return cache->filling->count < QUEUE_RECORDS && cache->filling->size + size <= cache->room;
}

void fl_record_cache_put(fl_record_cache *cache, uint64_t key, fl_bytes record)
{
    size_t size = fl_record_padded(record.size);
    pthread_mutex_lock(&cache->lock);
    while (cache->opts.waits && size <= cache->room && !has_room(cache, size)) {
        write_at(cache, 0);
        pthread_cond_wait(&cache->has_written, &cache->lock);
    }
    queue *q = cache->filling;
    if (has_room(cache, size)) {
        memset(mempcpy(q->data + q->size, record.data, record.size), 0, size - record.size);
        q->size += size;
        q->records[q->count++] = (fl_record){key, record.size};
        if (q->count == 1)
            write_at(cache, fl_now() + WRITE_DELAY);
        if (cache->write_time && (q->size > cache->room / 4 || q->count > QUEUE_RECORDS / 4))
            write_at(cache, 0);
    }
    pthread_mutex_unlock(&cache->lock);
}

void fl_record_cache_flush(fl_record_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    while (cache->filling->count > 0 || cache->is_writing) {
        write_at(cache, 0);
        pthread_cond_wait(&cache->has_written, &cache->lock);
    }
    pthread_mutex_unlock(&cache->lock);
}

void fl_record_cache_describe(fl_record_cache *cache, fl_record_cache_state *state)
{
    pthread_mutex_lock(&cache->lock);
    *state = cache->state;
    pthread_mutex_unlock(&cache->lock);
}
