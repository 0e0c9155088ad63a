#include "clients/c/loader/steps.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

typedef struct {
    int64_t start, end;
} span;

/* Cuts the positions from the cursor on into batches that keep to runs, and returns their number.
 * Gives the batch with the number `wanted`, from 0, if there is one.
 *
 * Batches begin at multiples of their size. So a run that resumes with another batch size may start
 * with a smaller one, which `drop` leaves out. */
static int64_t cut_runs(const fl_step_layout *layout, fl_cursor cursor, int64_t wanted, span *batch)
{
    const fl_runs *runs = &layout->runs;
    int buckets[FL_MAX_BUCKETS];
    int short_count = fl_runs_list_short(runs, (uint64_t)cursor.epoch, buckets);
    int64_t size = layout->batch_size, full = fl_runs_full_length(runs), count = 0;
    for (int i = -1; i < short_count; i++) {
        int64_t start = i < 0 ? 0 : full + i * (int64_t)runs->size;
        int64_t end = i < 0 ? full : start + fl_runs_remainder(runs, buckets[i]);
        start = FL_MAX(start, cursor.position);
        if (start >= end)
            continue;
        bool drops = layout->last_batch == FL_LAST_DROP;
        int64_t first = (start + (drops ? size - 1 : 0)) / size;
        int64_t here = FL_MAX((end + (drops ? 0 : size - 1)) / size - first, 0);
        if (wanted >= count && wanted < count + here) {
            int64_t at = (first + wanted - count) * size;
            *batch = (span){FL_MAX(at, start),
                            layout->last_batch == FL_LAST_PAD ? at + size : FL_MIN(at + size, end)};
        }
        count += here;
    }
    return count;
}

int64_t fl_steps_left(const fl_step_layout *layout, fl_cursor cursor)
{
    bool has_runs = layout->runs.size > 0;
    int64_t left = has_runs ? cut_runs(layout, cursor, -1, &(span){0})
                            : FL_MAX(layout->length - cursor.position, 0);
    int64_t step = (has_runs ? 1 : layout->batch_size) * layout->world_size;
    return left / step + (layout->last_batch != FL_LAST_DROP && left % step > 0);
}

fl_cursor fl_steps_skip(const fl_step_layout *layout, fl_cursor cursor, int64_t steps)
{
    if (steps == 0)
        return cursor;
    int64_t batches = steps * layout->world_size;
    span last = {.end = layout->length};
    if (layout->runs.size > 0)
        cut_runs(layout, cursor, batches - 1, &last);
    else
        last.end = FL_MIN(cursor.position + batches * layout->batch_size, layout->length);
    cursor.position = last.end;
    return cursor;
}

/* A rank left with nothing starts at the epoch's length, and takes padding. */
static span share_of_runs(const fl_step_layout *layout, fl_cursor cursor)
{
    int64_t padding = layout->last_batch == FL_LAST_PAD ? layout->batch_size : 1;
    span batch = {layout->length, layout->length + padding};
    cut_runs(layout, cursor, layout->rank, &batch);
    return batch;
}

static span share_of_positions(const fl_step_layout *layout, fl_cursor cursor)
{
    int64_t left = layout->length - cursor.position;
    int64_t start = cursor.position + layout->rank * layout->batch_size, count = layout->batch_size;
    if (left < layout->batch_size * layout->world_size && layout->last_batch == FL_LAST_PARTIAL) {
        int64_t each = left / layout->world_size, extra = left % layout->world_size;
        start = cursor.position + layout->rank * each + FL_MIN(layout->rank, extra);
        /* A rank left with nothing starts at the epoch's length, and takes a row of padding. */
        count = FL_MAX(each + (layout->rank < extra), 1);
    }
    return (span){start, start + count};
}

fl_slice fl_step_take(const fl_step_layout *layout, fl_cursor *cursor)
{
    assert(fl_steps_left(layout, *cursor) > 0);
    span batch = (layout->runs.size > 0 ? share_of_runs : share_of_positions)(layout, *cursor);
    *cursor = fl_steps_skip(layout, *cursor, 1);
    return (fl_slice){(uint64_t)cursor->seed, (uint64_t)cursor->epoch, (uint64_t)batch.start,
                      (uint64_t)(batch.end - batch.start)};
}

bool fl_steps_have_short_batch(const fl_step_layout *layout, fl_cursor cursor)
{
    int64_t steps = fl_steps_left(layout, cursor);
    fl_step_layout other = *layout;
    if (layout->last_batch == FL_LAST_PARTIAL) {
        other.last_batch = FL_LAST_DROP; /* which keeps exactly the full steps */
        /* A rank that is left with nothing gets one row of padding. */
        return layout->batch_size > 1 && fl_steps_left(&other, cursor) < steps;
    }
    other.rank = 0; /* only the first batch after a resume can be short; see cut_runs */
    return steps > 0 && (int64_t)fl_step_take(&other, &cursor).count < layout->batch_size;
}

bool fl_steps_describe_dropping(const fl_step_layout *layout, char *text, size_t text_size)
{
    enum { TOLERATED_PERCENT = 1 };
    fl_counts buckets = layout->runs.buckets;
    if (layout->runs.size == 0 || buckets.count < 2 || layout->last_batch != FL_LAST_DROP)
        return false;
    int64_t total = 0, unused = 0;
    for (int i = 0; i < buckets.count; i++) {
        total += (int64_t)buckets.at[i];
        unused += (int64_t)buckets.at[i] < layout->batch_size ? (int64_t)buckets.at[i] : 0;
    }
    int64_t dropped =
        total - fl_steps_left(layout, (fl_cursor){0}) * layout->batch_size * layout->world_size;
    if (unused == 0 && dropped <= total / 100 * TOLERATED_PERCENT)
        return false;
    char never[128] = "";
    if (unused > 0)
        snprintf(never, sizeof never,
                 ", and %" PRId64 " of them are never used, as their buckets cannot fill one",
                 unused);
    snprintf(text, text_size,
             "last_batch is drop, so each epoch leaves out %" PRId64 " of %" PRId64
             " samples, which remain in their buckets after batches of %" PRId64
             "%s; to keep them, use partial or pad",
             dropped, total, layout->batch_size, never);
    return true;
}
