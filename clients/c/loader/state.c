#include "clients/c/loader/state.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STATE_VERSION = 1, FINGERPRINT_DIGITS = 16 };

/* As text, since many JSON readers round an integer above 2^53. */
static json_t *write_fingerprint(uint64_t fingerprint)
{
    return json_sprintf("%016" PRIx64, fingerprint);
}

static bool read_fingerprint(const char *text, uint64_t *fingerprint)
{
    *fingerprint = strtoull(text, NULL, 16);
    return strspn(text, "0123456789abcdef") == FINGERPRINT_DIGITS && !text[FINGERPRINT_DIGITS];
}

char *fl_state_write(const fl_state *state, fl_fingerprints fingerprints)
{
    const fl_cursor *at = &state->cursor;
    json_t *object = json_pack("{s:i, s:o, s:o, s:I, s:I, s:I, s:b}", "version", STATE_VERSION,
                               "dataset", write_fingerprint(fingerprints.dataset), "recipe",
                               write_fingerprint(fingerprints.recipe), "seed", (json_int_t)at->seed,
                               "epoch", (json_int_t)at->epoch, "position", (json_int_t)at->position,
                               "ended", state->ended);
    char *text = json_dumps(object, JSON_COMPACT);
    json_decref(object);
    return text;
}

static fl_status read_object(json_t *object, fl_state *state, fl_fingerprints *fingerprints,
                             fl_error *err)
{
    json_int_t version = json_integer_value(json_object_get(object, "version"));
    if (version > STATE_VERSION)
        return fl_fail(err, FL_ERR_VALUE,
                       "the state has version %lld, but this Feedline reads up to %d; upgrade it",
                       version, STATE_VERSION);
    const char *dataset, *recipe;
    json_int_t seed, epoch, position;
    int ended;
    json_error_t problem;
    if (json_unpack_ex(object, &problem, 0, "{s:I, s:s, s:s, s:I, s:I, s:I, s:b}", "version",
                       &version, "dataset", &dataset, "recipe", &recipe, "seed", &seed, "epoch",
                       &epoch, "position", &position, "ended", &ended) != 0)
        return fl_fail(err, FL_ERR_VALUE, "this is not a loader's state: %s", problem.text);
    if (version < 1 || seed < 0 || epoch < 0 || epoch > FL_MAX_EPOCH || position < 0 ||
        !read_fingerprint(dataset, &fingerprints->dataset) ||
        !read_fingerprint(recipe, &fingerprints->recipe))
        return fl_fail(err, FL_ERR_VALUE, "the state has a number or fingerprint out of range");
    *state = (fl_state){{seed, epoch, position}, ended};
    return FL_OK;
}

fl_status fl_state_read(const char *text, fl_state *state, fl_fingerprints *fingerprints,
                        fl_error *err)
{
    json_error_t problem;
    json_t *object = json_loads(text, 0, &problem);
    if (!object)
        return fl_fail(err, FL_ERR_VALUE, "this is not a loader's state: %s", problem.text);
    fl_status status = read_object(object, state, fingerprints, err);
    json_decref(object);
    return status;
}
