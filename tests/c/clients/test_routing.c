/* Which daemon is asked. The links have no sockets, and the tests move the deadlines by hand. */
#include "testing.h"

#include "clients/c/transport/peers.h"
#include "pipeline/support/clock.h"

static fl_peer daemons[2], *const hanging = daemons;
static const fl_settings settings;
static fl_peers peers = {.settings = &settings, .at = daemons, .count = 2};

static fl_batch_request *request_from_the_hanging_daemon(void)
{
    fl_error err;
    fl_batch_requests_clear(&peers.requests);
    assert_ok(
        fl_batch_requests_want(&peers.requests, &(fl_slice){.count = 1}, 1, &(bool){false}, &err));
    hanging->distrusted_until = 0;
    fl_peers_dispatch(&peers);
    assert_ptr_equal(TAILQ_FIRST(&peers.requests)->peer, hanging);
    return TAILQ_FIRST(&peers.requests);
}

/* The seconds for which the daemon is then avoided. */
static int64_t miss_a_deadline(void)
{
    fl_batch_request *request = request_from_the_hanging_daemon();
    request->due_at = 0;
    fl_peers_dispatch(&peers);
    assert_ptr_equal(request->peer, &daemons[1]);
    return (hanging->distrusted_until - request->asked_at) / FL_SECOND;
}

static void a_daemon_that_stays_late_is_avoided_ever_longer(void **state)
{
    (void)state;
    static const fl_timer waits[FL_WAIT_KINDS];
    fl_batch_pool *pool;
    assert_int_equal(fl_batch_pool_new(&pool, &(fl_error){0}), FL_OK);
    TAILQ_INIT(&peers.requests);
    daemons[0] = daemons[1] =
        (fl_peer){.link = {.pool = pool, .waits = waits}, .ready = true, .reopen_at = INT64_MAX};
    static const int64_t expected[] = {10, 20, 40, 80, 160, 320, 320};
    for (size_t i = 0; i < FL_COUNT(expected); i++)
        assert_int_equal(miss_a_deadline(), expected[i]);

    fl_batch_request *request = request_from_the_hanging_daemon();
    fl_link_event event = {
        .kind = FL_LINK_ANSWER, .message.id = request->id, .batch = &(feedline_batch){0}};
    fl_peers_handle_event(&peers, hanging, &event);
    request->batch = NULL;
    hanging->batch_time = 0;
    assert_int_equal(miss_a_deadline(), 10);
    fl_batch_requests_clear(&peers.requests);
    fl_batch_pool_close(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_daemon_that_stays_late_is_avoided_ever_longer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
