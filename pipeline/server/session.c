#include "pipeline/server/session.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "pipeline/support/thread.h"

/* Keys */

bool fl_stream_equal(const fl_stream *a, const fl_stream *b)
{
    return a->pipeline == b->pipeline && a->seed == b->seed && a->rank == b->rank &&
           a->world_size == b->world_size && a->batch_size == b->batch_size &&
           a->fields == b->fields && a->own_sizes == b->own_sizes && a->work_area == b->work_area;
}

uint64_t fl_stream_hash(const fl_stream *stream)
{
    const uint64_t words[] = {(uintptr_t)stream->pipeline, stream->seed, stream->rank};
    return XXH3_64bits(words, sizeof words);
}

uint64_t fl_batch_hash(const fl_pipeline *pipeline, fl_slice slice)
{
    const uint64_t words[] = {(uintptr_t)pipeline, slice.seed, slice.epoch, slice.start};
    return XXH3_64bits(words, sizeof words);
}

static uint64_t peer_hash(fl_bytes peer)
{
    return XXH3_64bits(peer.data, peer.size);
}

/* Sessions */

void fl_sessions_init(fl_sessions *sessions)
{
    sessions->count = sessions->requests = 0;
    TAILQ_INIT(&sessions->all);
    TAILQ_INIT(&sessions->changed);
    TAILQ_INIT(&sessions->throttled);
    fl_hash_table_init(&sessions->by_peer);
    fl_hash_table_init(&sessions->by_stream);
    fl_hash_table_init(&sessions->requests_by_batch);
}

fl_session *fl_sessions_find(const fl_sessions *sessions, fl_bytes peer)
{
    fl_hash_search search = fl_hash_find(&sessions->by_peer, peer_hash(peer));
    for (fl_session *session; (session = fl_hash_next(&search));)
        if (session->peer_size == peer.size && memcmp(session->peer, peer.data, peer.size) == 0)
            return session;
    return NULL;
}

fl_status fl_sessions_add(fl_sessions *sessions, fl_bytes peer, const fl_pipeline *pipeline,
                          fl_session **session, fl_error *err)
{
    assert(!fl_sessions_find(sessions, peer));
    if (sessions->count == FL_MAX_SESSIONS)
        return fl_fail(err, FL_ERR_REFUSED, "the daemon already has its limit of %d clients",
                       FL_MAX_SESSIONS);
    fl_session *s = *session = malloc(sizeof *s);
    if (!s)
        return fl_fail_memory(err);
    *s = (fl_session){.owner = sessions,
                      .peer_size = FL_MIN(peer.size, sizeof s->peer),
                      .stream.pipeline = pipeline,
                      .leases.socket = -1,
                      .last_message_at = fl_now()};
    memcpy(s->peer, peer.data, s->peer_size);
    TAILQ_INIT(&s->requests);
    TAILQ_INSERT_TAIL(&sessions->all, s, link);
    fl_hash_put(&sessions->by_peer, &s->by_peer, peer_hash(peer), s);
    sessions->count++;
    return FL_OK;
}

void fl_session_free(fl_session *session)
{
    assert(session->request_count == 0 && session->queue_position == 0);
    fl_sessions *sessions = session->owner;
    fl_session_move_to(session, NULL);
    fl_hash_remove(&sessions->by_peer, &session->by_peer);
    fl_hash_remove(&sessions->by_stream, &session->by_stream);
    TAILQ_REMOVE(&sessions->all, session, link);
    sessions->count--;
    fl_close(&session->leases.socket);
    free(session);
}

void fl_session_move_to(fl_session *session, fl_session_list *list)
{
    if (session->list)
        TAILQ_REMOVE(session->list, session, in_list);
    session->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, session, in_list);
}

/* Requests */

static void update_stream(fl_session *session, const fl_request *request, const fl_message *get)
{
    fl_stream *stream = &session->stream;
    *stream = (fl_stream){.pipeline = stream->pipeline,
                          .seed = get->slice.seed,
                          .rank = get->rank,
                          .world_size = FL_MAX(get->world_size, 1),
                          .batch_size = FL_MAX(stream->batch_size, get->slice.count),
                          .fields = request->fields,
                          .own_sizes = request->own_sizes,
                          .work_area = request->work_area};
    fl_hash_put(&session->owner->by_stream, &session->by_stream, fl_stream_hash(stream), session);
    session->latest = get->slice;
    session->last_request_at = request->requested_at;
}

fl_status fl_session_add_request(fl_session *session, const fl_message *get, fl_error *err)
{
    assert(get->type == FL_GET);
    if (session->request_count == FL_MAX_IN_FLIGHT)
        return fl_fail(err, FL_ERR_REFUSED, "more than the limit of %d requests in flight",
                       FL_MAX_IN_FLIGHT);
    const fl_pipeline *pipeline = session->stream.pipeline;
    fl_field_set fields;
    FL_TRY(fl_schema_select(&pipeline->schema, get->fields, &fields, err));
    fl_request *request = malloc(sizeof *request);
    if (!request)
        return fl_fail_memory(err);
    *request = (fl_request){.session = session,
                            .id = get->id,
                            .slice = get->slice,
                            .fields = fields,
                            .own_sizes = get->own_sizes,
                            .work_area = get->packet ? session->work_area : 0,
                            .takes_lease = get->slot,
                            .requested_at = fl_now()};
    TAILQ_INSERT_TAIL(&session->requests, request, in_session);
    fl_hash_put(&session->owner->requests_by_batch, &request->by_batch,
                fl_batch_hash(pipeline, get->slice), request);
    session->request_count++;
    session->owner->requests++;
    update_stream(session, request, get);
    fl_session_changed(session);
    return FL_OK;
}

void fl_request_free(fl_request *request)
{
    fl_session *session = request->session;
    TAILQ_REMOVE(&session->requests, request, in_session);
    fl_hash_remove(&session->owner->requests_by_batch, &request->by_batch);
    session->request_count--;
    session->owner->requests--;
    free(request);
}
