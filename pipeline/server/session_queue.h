/* The sessions that wait to start a job, as a binary heap with the earliest virtual finish time
 * first. That time must not change while a session is queued. */
#pragma once

#include "pipeline/server/session.h"

/* Starts zeroed. */
typedef struct {
    fl_session *at[1 + FL_MAX_SESSIONS]; /* from 1, so that position p's parent is p / 2 */
    int count;
} fl_session_queue;

/* NULL if it is empty. */
static inline fl_session *fl_session_queue_first(const fl_session_queue *queue)
{
    return queue->count > 0 ? queue->at[1] : NULL;
}

/* Adding or removing a session twice does nothing. */
void fl_session_queue_add(fl_session_queue *queue, fl_session *session);
void fl_session_queue_remove(fl_session_queue *queue, fl_session *session);
