#include "clients/c/transport/requests.h"

#include <stdlib.h>

fl_order *fl_orders_find(const fl_orders *orders, fl_slice slice)
{
    fl_order *order;
    TAILQ_FOREACH (order, orders, link)
        if (order->wanted && fl_slice_equal(order->slice, slice))
            break;
    return order;
}

static bool is_among(fl_slice slice, const fl_slice *slices, int count)
{
    for (int i = 0; i < count; i++)
        if (fl_slice_equal(slice, slices[i]))
            return true;
    return false;
}

fl_status fl_orders_want(fl_orders *orders, const fl_slice *slices, int count, bool *changed,
                         fl_error *err)
{
    fl_order *order;
    *changed = false;
    TAILQ_FOREACH (order, orders, link) {
        order->wanted = order->wanted && is_among(order->slice, slices, count);
        *changed |= !order->wanted;
    }
    for (int i = 0; i < count; i++) {
        if (fl_orders_find(orders, slices[i]))
            continue;
        if (!(order = calloc(1, sizeof *order)))
            return fl_fail_memory(err);
        order->slice = slices[i];
        order->wanted = *changed = true;
        TAILQ_INSERT_TAIL(orders, order, link);
    }
    return FL_OK;
}

void fl_orders_remove(fl_orders *orders, fl_order *order)
{
    TAILQ_REMOVE(orders, order, link);
    feedline_batch_release(&order->batch);
    free(order);
}

void fl_orders_clear(fl_orders *orders)
{
    for (fl_order *order = TAILQ_FIRST(orders), *next; order; order = next) {
        next = TAILQ_NEXT(order, link);
        fl_orders_remove(orders, order);
    }
}
