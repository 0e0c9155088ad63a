/* A flip order says which keypoint each one becomes in a mirror: the left eye the right eye, and
 * the nose itself. */
#pragma once

#include "stages/option.h"

/* Refuses an order that does not have `count` entries, or that two flips would not undo. */
fl_status fl_flip_order_check(fl_ints order, int count, fl_error *err);

/* Pairs names that differ only in a word for their side, as left_eye, LShoulder and paw_L do from
 * their partners. False if no name has a side, or if some name with one has no single partner. */
bool fl_flip_order_find(fl_texts names, int *order);
