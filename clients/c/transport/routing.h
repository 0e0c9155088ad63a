/* Which daemon is asked for which request, and when a request is taken from one to another. */
#pragma once

#include "clients/c/transport/peers.h"

/* Cancels the unwanted requests, moves the overdue ones, and hands out those that no daemon has. */
void fl_routing_assign(fl_peers *peers);

/* Settles the request that the event answers, taking its batch, or sends it to another daemon. */
void fl_routing_answer(fl_peers *peers, fl_peer *peer, fl_link_event *event);
