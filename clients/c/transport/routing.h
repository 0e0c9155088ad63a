/* Which daemon is asked for which order, and when an order is taken from one to another. */
#pragma once

#include "clients/c/transport/peers.h"

/* Cancels the unwanted orders, moves the overdue ones, and hands out those that no daemon has. */
void fl_routing_assign(fl_peers *peers);

/* Settles the order that the news answers, taking its batch, or sends it to another daemon. */
void fl_routing_answer(fl_peers *peers, fl_peer *peer, fl_news *news);
