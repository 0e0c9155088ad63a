/* A loader's state is refused, or survives being saved again and resumes within the epoch. The
 * same text is tried as a batch's address. */
#include <stdlib.h>
#include <string.h>

#include "clients/c/loader/state.h"
#include "fuzzing.h"

static void save_and_restore(const fl_state *state, fl_fingerprints of)
{
    char *saved = fl_state_write(state, of);
    fl_state again;
    fl_fingerprints same;
    fl_error err;
    require_ok(fl_state_read(saved, &again, &same, &err));
    require(memcmp(&again.cursor, &state->cursor, sizeof again.cursor) == 0);
    require(again.ended == state->ended);
    require(!fl_fingerprints_difference(same, of));
    free(saved);
}

static void resume(const fl_state *state)
{
    fl_step_layout pace = {1000, .batch_size = 64, .rank = 2, .world_size = 3, FL_LAST_PARTIAL};
    fl_cursor cursor = state->ended ? fl_next_epoch(state->cursor) : state->cursor;
    while (fl_steps_left(&pace, cursor) > 0) {
        fl_slice slice = fl_step_take(&pace, &cursor);
        require(slice.seed <= INT64_MAX && slice.epoch <= INT64_MAX);
        require(slice.start <= (uint64_t)pace.length && slice.count >= 1);
    }
}

static void read_as_address(const char *text)
{
    const fl_fingerprints of = {0};
    fl_slice slice, again;
    fl_error err;
    if (fl_address_read(text, of, of.dataset, &slice, &err) != FL_OK)
        return;
    char written[FL_ADDRESS_SIZE];
    fl_address_write(slice, of, written);
    require_ok(fl_address_read(written, of, of.dataset, &again, &err));
    require(memcmp(&slice, &again, sizeof slice) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    char *text = copy_as_text((fl_bytes){data, length});
    fl_state state;
    fl_fingerprints of;
    fl_error err;
    if (fl_state_read(text, &state, &of, &err) == FL_OK) {
        save_and_restore(&state, of);
        resume(&state);
    } else {
        require_refusal(err, FL_ERR_VALUE);
    }
    read_as_address(text);
    free(text);
    return 0;
}
