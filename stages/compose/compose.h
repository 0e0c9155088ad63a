/* What the stages that join partners to an image share. */
#pragma once

#include "stages/stage.h"

/* An opaque layer with all of the partner's image, whose corner lies at that place. */
fl_layer fl_layer_of_partner(const fl_partner *partner, int top, int left);

/* Appends the op that draws the stage's first `count` partners over the image, a layer for each.
 * Their objects join the image's, after those that it has. */
fl_status fl_draw_layers(fl_draw *draw, const fl_layer *layers, int count, fl_error *err);
