/* Which daemon is asked. The links have no sockets, and the tests move the deadlines by hand. */
#include "testing.h"

#include "clients/c/transport/routing.h"
#include "pipeline/support/clock.h"

static fl_peer daemons[2], *const hanging = daemons;
static fl_peers peers = {.at = daemons, .count = 2};

static fl_order *order_from_the_hanging_daemon(void)
{
    fl_error err;
    fl_orders_clear(&peers.orders);
    assert_ok(fl_orders_want(&peers.orders, &(fl_slice){.count = 1}, 1, &(bool){false}, &err));
    hanging->distrusted_until = 0;
    fl_routing_assign(&peers);
    assert_ptr_equal(TAILQ_FIRST(&peers.orders)->peer, hanging);
    return TAILQ_FIRST(&peers.orders);
}

/* The seconds for which the daemon is then avoided. */
static int64_t sit_on_an_order(void)
{
    fl_order *order = order_from_the_hanging_daemon();
    order->due_at = 0;
    fl_routing_assign(&peers);
    assert_ptr_equal(order->peer, &daemons[1]);
    return (hanging->distrusted_until - order->asked_at) / FL_SECOND;
}

static void a_daemon_that_stays_late_is_avoided_ever_longer(void **state)
{
    (void)state;
    static const fl_timer waits[FL_WAIT_KINDS];
    fl_batch_pool *pool;
    assert_int_equal(fl_batch_pool_new(&pool, &(fl_error){0}), FL_OK);
    TAILQ_INIT(&peers.orders);
    daemons[0] = daemons[1] = (fl_peer){{.pool = pool, .waits = waits}, .ready = true};
    static const int64_t expected[] = {10, 20, 40, 80, 160, 320, 320};
    for (size_t i = 0; i < FL_COUNT(expected); i++)
        assert_int_equal(sit_on_an_order(), expected[i]);

    fl_order *order = order_from_the_hanging_daemon();
    fl_news news = {.message.id = order->id, .batch = &(feedline_batch){0}};
    fl_routing_answer(&peers, hanging, &news);
    order->batch = NULL;
    hanging->batch_time = 0;
    assert_int_equal(sit_on_an_order(), 10);
    fl_orders_clear(&peers.orders);
    fl_batch_pool_close(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_daemon_that_stays_late_is_avoided_ever_longer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
