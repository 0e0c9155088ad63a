/* cmocka, with the headers that it needs first, and assertions on statuses. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/base/status.h"

/* Each of these expects an `fl_error err` in scope, which `call` fills. */
#define assert_ok(call)                  \
    do {                                 \
        if ((call) != FL_OK)             \
            fail_msg("%s", err.message); \
    } while (0)

#define assert_fails(call, expected, words)                             \
    do {                                                                \
        assert_int_equal(call, expected);                               \
        if (!strstr(err.message, words))                                \
            fail_msg("\"%s\" does not say \"%s\"", err.message, words); \
    } while (0)
