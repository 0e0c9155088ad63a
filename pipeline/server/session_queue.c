#include "pipeline/server/session_queue.h"

#include <assert.h>

static void place(fl_session_queue *queue, int position, fl_session *session)
{
    queue->at[position] = session;
    session->queue_position = position;
}

static bool is_earlier(const fl_session *a, const fl_session *b)
{
    return a->virtual_finish < b->virtual_finish;
}

/* Moves the empty position up or down until the session belongs there. */
static void fill(fl_session_queue *queue, int empty, fl_session *session)
{
    for (; empty > 1 && is_earlier(session, queue->at[empty / 2]); empty /= 2)
        place(queue, empty, queue->at[empty / 2]);
    for (int child; (child = 2 * empty) <= queue->count; empty = child) {
        child += child < queue->count && is_earlier(queue->at[child + 1], queue->at[child]);
        if (!is_earlier(queue->at[child], session))
            break;
        place(queue, empty, queue->at[child]);
    }
    place(queue, empty, session);
}

void fl_session_queue_add(fl_session_queue *queue, fl_session *session)
{
    if (session->queue_position > 0)
        return;
    assert(queue->count < FL_MAX_SESSIONS);
    fill(queue, ++queue->count, session);
}

void fl_session_queue_remove(fl_session_queue *queue, fl_session *session)
{
    if (session->queue_position == 0)
        return;
    assert(queue->at[session->queue_position] == session);
    fl_session *last = queue->at[queue->count--];
    if (last != session)
        fill(queue, session->queue_position, last);
    session->queue_position = 0;
}
