#include "pipeline/storage/remote/objects.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <xxhash.h>

#include "pipeline/storage/deferral.h"
#include "pipeline/storage/local.h"
#include "pipeline/storage/remote/disk_cache.h"
#include "pipeline/storage/remote/known_objects.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

enum {
    BLOCK = FL_CACHE_BLOCK,
    /* Longer ranges are split, since one connection to a store is slow. */
    MAX_FETCH = 2 << 20,
    MAX_READ_AHEAD = 4 * MAX_FETCH,
    /* Reading a member of a container takes up to three reads, which are no scan. */
    READS_BEFORE_READ_AHEAD = 4,
    MIN_WHOLE = 1 << 20,
    MAX_WHOLE = 256 << 20,
    MAX_LISTING_PAGE = 64 << 20,
    CHAINS = 1024,
};

#define CANCELLATION_CHECK (100 * FL_MILLISECOND)

/* A request for a part of an object. All but a finished one's result is under the lock. */
typedef struct fetch {
    fl_request request;
    fl_objects *objects;
    uint64_t key, query_hash;
    uint64_t version;      /* that it is expected to bring, unless it is a probe */
    fl_known_object found; /* once it has ended well */
    bool has_ended, is_shared, is_stored;
    LIST_HEAD(, fl_hold) holds;
    LIST_ENTRY(fetch) link; /* in its chain, while it is shared */
    char texts[];           /* the bucket and the target */
} fetch;

typedef struct fl_hold {
    fetch *fetch;
    fl_deferral *waiter; /* to be woken when the fetch ends, or NULL */
    LIST_ENTRY(fl_hold) link;
    struct fl_hold *next; /* of the same holder */
} hold;

struct fl_objects {
    fl_transfers *transfers;
    fl_disk_cache *cache; /* or NULL */
    const fl_log *log;
    uint64_t nonce;
    atomic_flag has_logged_cache_fault;
    _Atomic int64_t cache_hits, cache_misses;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t some_ended;
    fl_traffic traffic;
    fl_error outage; /* why a request outside any deferral was given up, if one was */
    fl_known_objects known;
    TAILQ_HEAD(, fl_deferral) holders; /* the deferrals that have holds, the oldest first */
    uint64_t last_sequence;
    LIST_HEAD(, fetch) chains[CHAINS]; /* the fetches that a read may join, by their key */
};

struct fl_remote_object {
    fl_objects *objects;
    fl_s3 *s3;
    fl_known_object state; /* its key is 0 until the version is known */
    hold *holds;           /* for the reads that block */
    int64_t last_offset, last_end, fetched_until;
    int forward_reads;
    fl_location location;
};

/* Versions */

/* Without a validator nothing says that an object is the one that an earlier process saw. */
static uint64_t version_of(const fl_objects *objects, uint64_t validator, int64_t size,
                           uint64_t query_hash)
{
    uint64_t facts[] = {size == 0   ? 0
                        : validator ? validator
                                    : objects->nonce,
                        (uint64_t)size, query_hash};
    return XXH3_64bits(facts, sizeof facts);
}

void fl_objects_note(fl_objects *objects, uint64_t key, int64_t size, const char *etag)
{
    fl_known_object object = {
        .key = key, .size = size, .version = version_of(objects, fl_etag_hash(etag), size, 0)};
    pthread_mutex_lock(&objects->lock);
    fl_known_objects_note(&objects->known, &object);
    pthread_mutex_unlock(&objects->lock);
}

bool fl_objects_is_known(fl_objects *objects, uint64_t key)
{
    pthread_mutex_lock(&objects->lock);
    bool is_known = fl_known_objects_find(&objects->known, key) != NULL;
    pthread_mutex_unlock(&objects->lock);
    return is_known;
}

/* Fetches. The functions of this part need the lock held. */

static void stop_sharing(fetch *f)
{
    if (f->is_shared)
        LIST_REMOVE(f, link);
    f->is_shared = false;
}

static void free_fetch(fetch *f)
{
    fl_transfers_free_body(f->objects->transfers, &f->request);
    free(f);
}

static void note_version(fetch *f)
{
    fl_objects *objects = f->objects;
    const fl_content *content = &f->request.content;
    const fl_known_object *known = fl_known_objects_find(&objects->known, f->key);
    uint64_t version = version_of(objects, content->validator, content->object_size, f->query_hash);
    f->found = (fl_known_object){.key = f->key,
                                 .version = version,
                                 .first_version = known ? known->first_version : version,
                                 .size = content->object_size,
                                 .ignores_ranges = content->ignores_ranges};
    /* A slow answer must not undo what a later one has shown. */
    if (!known || known->version == f->version)
        fl_known_objects_note(&objects->known, &f->found);
}

static void on_fetch_end(fl_request *request)
{
    fetch *f = (fetch *)request;
    f->has_ended = true;
    if (request->error.status == FL_OK && request->end > 0)
        note_version(f);
    if (request->error.status != FL_OK)
        stop_sharing(f); /* so that a later read asks again */
    hold *h;
    LIST_FOREACH (h, &f->holds, link) {
        if (h->waiter && --h->waiter->unanswered == 0)
            h->waiter->wake(h->waiter);
        h->waiter = NULL;
    }
    pthread_cond_broadcast(&f->objects->some_ended);
    if (LIST_EMPTY(&f->holds))
        free_fetch(f);
}

static int64_t max_whole(const fl_objects *objects)
{
    int64_t share = objects->cache ? fl_disk_cache_size(objects->cache) / 4 : 0;
    return FL_MIN(FL_MAX(share, MIN_WHOLE), MAX_WHOLE);
}

/* It takes the range and the flags of `wish`. */
static fetch *start_fetch(const fl_remote_object *object, const fl_request *wish)
{
    fl_objects *objects = object->objects;
    const fl_location *location = &object->location;
    size_t bucket_size = strlen(location->bucket) + 1, target_size = strlen(location->target) + 1;
    fetch *f = malloc(sizeof *f + bucket_size + target_size);
    if (!f)
        return NULL;
    *f = (fetch){.request = *wish,
                 .objects = objects,
                 .key = location->key,
                 .query_hash = location->query_hash,
                 .version = object->state.version,
                 .is_shared = wish->end > 0};
    f->request.bucket = memcpy(f->texts, location->bucket, bucket_size);
    f->request.target = memcpy(f->texts + bucket_size, location->target, target_size);
    f->request.takes_token = location->takes_token;
    f->request.s3 = object->s3;
    f->request.max_whole = wish->end > 0 ? max_whole(objects) : MAX_LISTING_PAGE;
    f->request.on_end = on_fetch_end;
    f->request.sequence = UINT64_MAX; /* until it is held */
    if (f->is_shared)
        LIST_INSERT_HEAD(&objects->chains[f->key / 2 % CHAINS], f, link);
    fl_transfers_submit(objects->transfers, &f->request);
    return f;
}

static void cancel(fetch *f)
{
    stop_sharing(f);
    f->request.is_cancelled = true;
}

/* Holding */

/* One call of describe or read. */
typedef struct {
    fl_remote_object *object;
    fl_objects *objects;
    fl_deferral *deferral; /* NULL if it blocks */
    hold **holds;
    fl_error *err;
} reading;

static void store(fl_objects *objects, const fetch *f)
{
    const fl_request *request = &f->request;
    fl_bytes blocks = fl_buffer_bytes(&request->body);
    if (request->content.offset + (int64_t)blocks.size < f->found.size)
        blocks.size -= blocks.size % BLOCK;
    fl_block_key key = {f->key, f->found.version, request->content.offset};
    fl_error err;
    if (fl_disk_cache_put(objects->cache, key, blocks, &err) != FL_OK &&
        !atomic_flag_test_and_set(&objects->has_logged_cache_fault))
        fl_log_line(objects->log,
                    "cannot write to the disk cache (%s), so some data will be fetched again; see "
                    "storage.cache and storage.cache_size",
                    err.message);
}

/* Lets go of the list's first. Reads can join the fetch until the cache has its blocks. */
static void release_first(hold **holds)
{
    hold *h = *holds;
    fetch *f = h->fetch;
    fl_objects *objects = f->objects;
    *holds = h->next;
    pthread_mutex_lock(&objects->lock);
    bool is_last = LIST_FIRST(&f->holds) == h && !LIST_NEXT(h, link);
    if (is_last && f->has_ended && f->is_shared && objects->cache && !f->is_stored) {
        f->is_stored = true;
        pthread_mutex_unlock(&objects->lock);
        store(objects, f);
        pthread_mutex_lock(&objects->lock);
    }
    if (h->waiter)
        h->waiter->unanswered--;
    LIST_REMOVE(h, link);
    if (LIST_EMPTY(&f->holds)) {
        cancel(f);
        if (f->has_ended)
            free_fetch(f);
    }
    pthread_mutex_unlock(&objects->lock);
    free(h);
}

/* With the lock held. */
static void note_oldest_holder(fl_objects *objects)
{
    const fl_deferral *oldest = TAILQ_FIRST(&objects->holders);
    fl_transfers_set_oldest_sequence(objects->transfers, oldest ? oldest->sequence : 0);
}

/* With the lock held, before the read takes a hold. A read that blocks goes before all deferrals,
 * since they may be waiting for its thread or its buffers. */
static uint64_t sequence_of(const reading *r)
{
    if (r->deferral && !r->deferral->holds) {
        r->deferral->sequence = ++r->objects->last_sequence;
        TAILQ_INSERT_TAIL(&r->objects->holders, r->deferral, link);
        note_oldest_holder(r->objects);
    }
    return r->deferral ? r->deferral->sequence : 0;
}

static void release_deferral(fl_deferral *deferral)
{
    fl_objects *objects = deferral->holds->fetch->objects;
    while (deferral->holds)
        release_first(&deferral->holds);
    pthread_mutex_lock(&objects->lock);
    TAILQ_REMOVE(&objects->holders, deferral, link);
    note_oldest_holder(objects);
    pthread_mutex_unlock(&objects->lock);
}

static reading start_reading(fl_remote_object *object, fl_error *err)
{
    fl_deferral *deferral = fl_current_deferral;
    if (!deferral || deferral->must_block)
        return (reading){object, object->objects, NULL, &object->holds, err};
    deferral->release = release_deferral;
    return (reading){object, object->objects, deferral, &deferral->holds, err};
}

/* With the lock held. `f` is NULL if there was no memory for it. */
static fl_status take_hold(const reading *r, fetch *f)
{
    for (const hold *h = *r->holds; f && h; h = h->next)
        if (h->fetch == f)
            return FL_OK;
    hold *h = f ? malloc(sizeof *h) : NULL;
    if (!h) {
        if (f && LIST_EMPTY(&f->holds))
            cancel(f);
        return fl_fail_memory(r->err);
    }
    uint64_t sequence = sequence_of(r);
    if (sequence < f->request.sequence)
        f->request.sequence = sequence;
    *h = (hold){.fetch = f, .waiter = f->has_ended ? NULL : r->deferral, .next = *r->holds};
    if (h->waiter)
        h->waiter->unanswered++;
    LIST_INSERT_HEAD(&f->holds, h, link);
    *r->holds = h;
    return FL_OK;
}

/* With the lock held. Whether the fetch has, or will have, the block at that offset in the object's
 * version. While that is unknown, whether it is a probe. */
static bool serves(const fetch *f, const fl_remote_object *object, int64_t offset)
{
    const fl_request *request = &f->request;
    if (f->key != object->location.key || !object->state.key)
        return f->key == object->location.key && request->is_probe;
    if (!f->has_ended || request->error.status != FL_OK)
        return f->version == object->state.version && offset >= request->start &&
               offset < request->end;
    int64_t end = request->content.offset + (int64_t)request->body.size;
    return f->found.version == object->state.version && offset >= request->content.offset &&
           FL_MIN(offset + BLOCK, f->found.size) <= end;
}

/* With the lock held. Among those that the reader holds, a failed one counts too. */
static fetch *find_fetch(const reading *r, int64_t offset)
{
    for (const hold *h = *r->holds; h; h = h->next)
        if (serves(h->fetch, r->object, offset))
            return h->fetch;
    fetch *f;
    LIST_FOREACH (f, &r->objects->chains[r->object->location.key / 2 % CHAINS], link)
        if (serves(f, r->object, offset))
            break;
    return f;
}

/* With the lock held. Joins the block's fetch, or else widens a neighboring one that has not
 * started, or else starts one. */
static fl_status hold_block(const reading *r, int64_t offset)
{
    fetch *f = find_fetch(r, offset);
    if (f)
        return take_hold(r, f);
    const fl_known_object *state = &r->object->state;
    int64_t start = state->ignores_ranges ? 0 : offset;
    int64_t end = state->ignores_ranges ? state->size : FL_MIN(offset + BLOCK, state->size);
    LIST_FOREACH (f, &r->objects->chains[state->key / 2 % CHAINS], link) {
        fl_request *other = &f->request;
        if (f->key == state->key && f->version == state->version && !other->is_taken &&
            (other->end == start || other->start == end) && other->end - other->start < MAX_FETCH) {
            other->start = FL_MIN(other->start, start);
            other->end = FL_MAX(other->end, end);
            break;
        }
    }
    if (!f)
        f = start_fetch(r->object,
                        &(fl_request){.start = start, .end = end, .is_awaited = !r->deferral});
    return take_hold(r, f);
}

static fl_status defer(const reading *r)
{
    r->deferral->is_deferred = true;
    return fl_fail(r->err, FL_ERR_IO, "the answer has yet to come");
}

/* With the lock held, which it drops while it blocks. Gives the outcome of a fetch that is held. */
static fl_status await(const reading *r, const fetch *f)
{
    if (f->has_ended && f->request.error.status == FL_OK)
        return FL_OK;
    if (!f->has_ended && r->deferral)
        return defer(r);
    /* A layout that tries one thing after another must neither wait for each in turn, nor go on as
     * if what it could not see were absent. */
    fl_error *outage = fl_current_deferral ? &(fl_error){FL_OK} : &r->objects->outage;
    while (!f->has_ended && outage->status == FL_OK) {
        if (fl_current_deferral && *fl_current_deferral->cancelled)
            return fl_fail(r->err, FL_ERR_REFUSED, "cancelled");
        struct timespec until = fl_timespec(fl_now() + CANCELLATION_CHECK);
        pthread_cond_timedwait(&r->objects->some_ended, &r->objects->lock, &until);
    }
    const fl_error *outcome = f->has_ended ? &f->request.error : outage;
    if (outcome->status != FL_OK)
        *r->err = *outcome;
    if (outcome->status == FL_ERR_IO)
        *outage = *r->err;
    return outcome->status;
}

/* Learning the version */

static int64_t block_start(int64_t offset)
{
    return offset - offset % BLOCK;
}

static bool may_be_cached(const fl_remote_object *object, int64_t offset)
{
    fl_disk_cache *cache = object->objects->cache;
    return cache && fl_disk_cache_may_have(cache, (fl_block_key){object->location.key, 0, offset});
}

static bool recall_version(fl_remote_object *object)
{
    const fl_known_object *known =
        fl_known_objects_find(&object->objects->known, object->location.key);
    if (known)
        object->state = *known;
    return known != NULL;
}

/* A probe is a GET, since a presigned URL allows no HEAD, and a HEAD's failure has no explanation.
 */
static fl_status probe(const reading *r, int64_t size)
{
    fetch *f = find_fetch(r, 0);
    if (!f)
        f = start_fetch(r->object,
                        &(fl_request){.end = size > 0 ? block_start(size + BLOCK - 1) : 1,
                                      .is_probe = true,
                                      .wants_no_body = size == 0,
                                      .is_awaited = !r->deferral});
    FL_TRY(take_hold(r, f));
    FL_TRY(await(r, f));
    r->object->state = f->found;
    return FL_OK;
}

static fl_status learn_version(const reading *r, int64_t likely_read)
{
    if (r->object->state.key)
        return FL_OK;
    pthread_mutex_lock(&r->objects->lock);
    bool is_known = recall_version(r->object);
    pthread_mutex_unlock(&r->objects->lock);
    if (is_known)
        return FL_OK;
    if (may_be_cached(r->object, 0))
        likely_read = 0;
    pthread_mutex_lock(&r->objects->lock);
    fl_status status = recall_version(r->object) ? FL_OK : probe(r, likely_read);
    pthread_mutex_unlock(&r->objects->lock);
    return status;
}

fl_status fl_remote_object_describe(fl_remote_object *object, int64_t likely_read,
                                    fl_object_info *info, fl_error *err)
{
    reading r = start_reading(object, err);
    FL_TRY(learn_version(&r, likely_read));
    const fl_known_object *state = &object->state;
    *info = (fl_object_info){.kind = FL_OBJECT_FILE,
                             .size = state->size,
                             .version = state->version,
                             .identity = state->key,
                             .changed = (int64_t)state->version, /* cached indexes go by it */
                             .was_replaced = state->version != state->first_version};
    return FL_OK;
}

/* Reading */

/* Copies what `source`, which starts at `source_offset`, has of the range. */
static void copy_overlap(fl_bytes source, int64_t source_offset, int64_t start, int64_t end,
                         uint8_t *out)
{
    int64_t from = FL_MAX(start, source_offset);
    int64_t to = FL_MIN(end, source_offset + (int64_t)source.size);
    assert(from < to);
    memcpy(out + (from - start), source.data + (from - source_offset), to - from);
}

static bool read_cached(const reading *r, int64_t offset, fl_cache_entry entry, int64_t start,
                        int64_t end, uint8_t *out)
{
    const fl_known_object *state = &r->object->state;
    fl_block_key key = {state->key, state->version, offset};
    int64_t size = FL_MIN(BLOCK, state->size - offset);
    if (offset >= start && offset + size <= end)
        return fl_disk_cache_read(r->objects->cache, key, entry, out + (offset - start), size);
    uint8_t block[BLOCK];
    if (!fl_disk_cache_read(r->objects->cache, key, entry, block, size))
        return false;
    copy_overlap((fl_bytes){block, size}, offset, start, end, out);
    return true;
}

/* Holds a fetch for each block from `start` up to `end` that lacks one. */
static fl_status fetch_blocks(const reading *r, int64_t start, int64_t end)
{
    fl_status status = FL_OK;
    pthread_mutex_lock(&r->objects->lock);
    for (int64_t offset = start; offset < end && status == FL_OK; offset += BLOCK)
        status = hold_block(r, offset);
    pthread_mutex_unlock(&r->objects->lock);
    return status;
}

/* Holds the fetches that there are for the blocks from `first` up to `end`, and gives the rest. */
static fl_status join_fetches(const reading *r, int64_t first, int64_t end, fl_block_set *rest)
{
    fl_status status = FL_OK;
    *rest = 0;
    pthread_mutex_lock(&r->objects->lock);
    for (int64_t i = 0; first + i * BLOCK < end && status == FL_OK; i++) {
        fetch *f = find_fetch(r, first + i * BLOCK);
        if (f)
            status = take_hold(r, f);
        else
            *rest |= (fl_block_set)1 << i;
    }
    pthread_mutex_unlock(&r->objects->lock);
    return status;
}

/* Holds a fetch for each block of the set, and notes whether the deferral is waiting for any. */
static fl_status fetch_set(const reading *r, int64_t first, fl_block_set blocks, bool *must_defer)
{
    fl_status status = FL_OK;
    pthread_mutex_lock(&r->objects->lock);
    for (; blocks && status == FL_OK; blocks &= blocks - 1)
        status = hold_block(r, first + (int64_t)__builtin_ctzll(blocks) * BLOCK);
    *must_defer |= r->deferral && r->deferral->unanswered > 0;
    pthread_mutex_unlock(&r->objects->lock);
    return status;
}

/* Holds a fetch for each block that the cache lacks, and copies the others. A read that is going
 * to be deferred copies nothing, since it will be done again. */
static fl_status gather(const reading *r, int64_t start, int64_t end, uint8_t *out)
{
    enum { SET_BYTES = FL_BLOCKS_PER_SET * BLOCK };
    fl_disk_cache *cache = r->objects->cache;
    bool must_defer = false;
    for (int64_t first = block_start(start); first < end; first += SET_BYTES) {
        fl_block_set wanted, cached = 0, unreadable = 0;
        fl_cache_entry entries[FL_BLOCKS_PER_SET];
        fl_block_key key = {r->object->state.key, r->object->state.version, first};
        FL_TRY(join_fetches(r, first, FL_MIN(first + SET_BYTES, end), &wanted));
        if (cache)
            cached = fl_disk_cache_find(cache, key, wanted, entries);
        FL_TRY(fetch_set(r, first, wanted & ~cached, &must_defer));
        for (; cached && !must_defer; cached &= cached - 1) {
            int64_t i = __builtin_ctzll(cached);
            if (!read_cached(r, first + i * BLOCK, entries[i], start, end, out))
                unreadable |= (fl_block_set)1 << i;
        }
        if (unreadable)
            FL_TRY(fetch_set(r, first, unreadable, &must_defer));
    }
    return must_defer ? defer(r) : FL_OK;
}

/* Whether the fetch was started for a part of the range, or has brought one. */
static bool overlaps(const fetch *f, const fl_remote_object *object, int64_t start, int64_t end)
{
    const fl_request *request = &f->request;
    int64_t first = block_start(start), asked = FL_MAX(first, request->start);
    if (f->has_ended && request->content.ignores_ranges && first < end && serves(f, object, first))
        return true;
    return asked < end && (serves(f, object, asked) ||
                           (f->key == object->state.key && f->version == object->state.version &&
                            asked < request->end));
}

/* Copies from the fetches that are held. */
static fl_status collect(const reading *r, int64_t start, int64_t end, uint8_t *out, bool *is_miss)
{
    fl_remote_object *object = r->object;
    for (const hold *h = *r->holds; h; h = h->next) {
        const fetch *f = h->fetch;
        pthread_mutex_lock(&r->objects->lock);
        bool is_needed = overlaps(f, object, start, end);
        fl_status status = is_needed ? await(r, f) : FL_OK;
        pthread_mutex_unlock(&r->objects->lock);
        FL_TRY(status);
        if (!is_needed)
            continue;
        if (f->found.version != object->state.version) {
            object->state = f->found;
            return fl_fail(r->err, FL_ERR_MISMATCH, "the object changed while it was being read");
        }
        *is_miss = true;
        copy_overlap(fl_buffer_bytes(&f->request.body), f->request.content.offset, start, end, out);
    }
    return FL_OK;
}

/* Keeps up to MAX_READ_AHEAD bytes coming. It starts small, so that a look at a file's first lines
 * does not fetch megabytes. */
static fl_status read_ahead(const reading *r, int64_t start, int64_t end)
{
    fl_remote_object *object = r->object;
    bool is_forward = start >= object->last_offset && start - object->last_end < MAX_FETCH;
    object->forward_reads = is_forward ? FL_MIN(object->forward_reads + 1, 32) : 0;
    object->last_offset = start;
    object->last_end = end;
    int steps = object->forward_reads - READS_BEFORE_READ_AHEAD;
    if (steps < 0) {
        object->fetched_until = 0;
        return FL_OK;
    }
    int64_t span = FL_MIN((int64_t)4 * BLOCK << steps, MAX_READ_AHEAD);
    int64_t from = FL_MAX(object->fetched_until, block_start(start));
    if (from > end + span - FL_MIN(span / 2, MAX_FETCH))
        return FL_OK;
    int64_t until = object->fetched_until = FL_MIN(block_start(end + span), object->state.size);
    for (int64_t run; from < until; from = run + BLOCK) {
        for (run = from; run < until && !may_be_cached(object, run);)
            run += BLOCK;
        FL_TRY(fetch_blocks(r, from, FL_MIN(run, until)));
    }
    return FL_OK;
}

/* A scan keeps what lies ahead. Any other read keeps only what it will use itself. */
static void release_unneeded(fl_remote_object *object, int64_t start, int64_t end)
{
    bool is_scan = start >= object->last_offset && object->fetched_until > 0;
    for (hold **at = &object->holds; *at;) {
        const fetch *f = (*at)->fetch;
        pthread_mutex_lock(&object->objects->lock);
        bool is_kept = overlaps(f, object, start, is_scan ? object->state.size : end) &&
                       !(f->has_ended && f->request.error.status != FL_OK);
        pthread_mutex_unlock(&object->objects->lock);
        if (is_kept)
            at = &(*at)->next;
        else
            release_first(at);
    }
}

fl_status fl_remote_object_read(fl_remote_object *object, int64_t offset, uint8_t *out, size_t size,
                                size_t *got, fl_error *err)
{
    reading r = start_reading(object, err);
    *got = 0;
    FL_TRY(learn_version(&r, offset == 0 ? (int64_t)FL_MIN(size, MAX_FETCH) : 0));
    if (offset >= object->state.size || size == 0)
        return FL_OK;
    int64_t end = offset + (int64_t)FL_MIN(size, (size_t)(object->state.size - offset));
    if (!r.deferral) {
        release_unneeded(object, offset, end);
        FL_TRY(read_ahead(&r, offset, end));
    }
    bool is_miss = false;
    FL_TRY(gather(&r, offset, end, out));
    FL_TRY(collect(&r, offset, end, out, &is_miss));
    if (r.deferral)
        *(is_miss ? &r.objects->cache_misses : &r.objects->cache_hits) += 1;
    *got = end - offset;
    return FL_OK;
}

/* Opening */

fl_status fl_remote_object_open(fl_objects *objects, fl_s3 *s3, const fl_location *location,
                                fl_remote_object **object, fl_error *err)
{
    if (!(*object = malloc(sizeof **object)))
        return fl_fail_memory(err);
    memset(*object, 0, offsetof(fl_remote_object, location));
    (*object)->objects = objects;
    (*object)->s3 = s3;
    memcpy(&(*object)->location, location,
           offsetof(fl_location, target) + strlen(location->target) + 1);
    return FL_OK;
}

void fl_remote_object_close(fl_remote_object **object)
{
    while (*object && (*object)->holds)
        release_first(&(*object)->holds);
    free(*object);
    *object = NULL;
}

fl_status fl_objects_get_whole(fl_objects *objects, fl_s3 *s3, const fl_location *location,
                               fl_buffer *body, fl_error *err)
{
    fl_remote_object *object;
    FL_TRY(fl_remote_object_open(objects, s3, location, &object, err));
    reading r = {object, objects, NULL, &object->holds, err};
    pthread_mutex_lock(&objects->lock);
    fetch *f = start_fetch(object, &(fl_request){.is_awaited = true});
    fl_status status = take_hold(&r, f);
    if (status == FL_OK && (status = await(&r, f)) == FL_OK) {
        fl_buffer old = *body;
        *body = f->request.body;
        f->request.body = old;
    }
    pthread_mutex_unlock(&objects->lock);
    fl_remote_object_close(&object);
    return status;
}

/* The whole */

static void open_cache(fl_objects *objects, const fl_storage_opts *opts)
{
    char usual[PATH_MAX];
    const char *folder = opts->cache;
    if (!folder && fl_local_cache_folder("remote", usual))
        folder = usual;
    fl_error err = {.message = "HOME is not set"};
    if (!folder ||
        fl_disk_cache_open(folder, FL_MAX(opts->cache_size, 0), &objects->cache, &err) != FL_OK)
        fl_log_line(objects->log,
                    "cannot keep a disk cache in %s (%s), so every epoch fetches everything; set "
                    "storage.cache to a folder that can be written",
                    folder ? folder : "~/.cache", err.message);
}

fl_status fl_objects_new(const fl_storage_opts *storage, fl_transfers_opts opts,
                         fl_objects **objects, fl_error *err)
{
    fl_objects *o = *objects = malloc(sizeof *o);
    if (!o)
        return fl_fail_memory(err);
    *o = (fl_objects){.log = opts.log,
                      .nonce = (uint64_t)fl_clock_read(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40,
                      .has_logged_cache_fault = ATOMIC_FLAG_INIT,
                      .holders = TAILQ_HEAD_INITIALIZER(o->holders),
                      .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    fl_condition_init(&o->some_ended);
    if (storage->cache_size != 0)
        open_cache(o, storage);
    opts.lock = &o->lock;
    opts.traffic = &o->traffic;
    fl_status status = fl_transfers_new(&opts, &o->transfers, err);
    if (status != FL_OK)
        fl_objects_destroy(objects);
    return status;
}

void fl_objects_destroy(fl_objects **objects)
{
    fl_objects *o = *objects;
    if (!o)
        return;
    fl_transfers_destroy(&o->transfers);
    fl_disk_cache_close(&o->cache);
    fl_known_objects_free(&o->known);
    free(o);
    *objects = NULL;
}

void fl_objects_traffic(fl_objects *objects, fl_traffic *traffic)
{
    pthread_mutex_lock(&objects->lock);
    *traffic = objects->traffic;
    pthread_mutex_unlock(&objects->lock);
    traffic->cache_hits = objects->cache_hits;
    traffic->cache_misses = objects->cache_misses;
    traffic->cache_size = objects->cache ? fl_disk_cache_size(objects->cache) : 0;
    traffic->has_cache_overflowed = objects->cache && fl_disk_cache_has_overflowed(objects->cache);
}
