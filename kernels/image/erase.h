/* Overwrites a box of an image that is already normalised and packed. */
#pragma once

#include "kernels/formulas/erasing.h"
#include "kernels/image/pack.h"

/* `packed` is what fl_pack_run wrote with a padded `size`, and the box lies inside that. With
 * uint8 there is no noise, and the values are bytes. */
void fl_erase_run(const fl_erase *erase, const fl_pack *pack, fl_size size, int channels,
                  void *packed);
