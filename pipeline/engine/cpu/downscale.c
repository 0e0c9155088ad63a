#include "pipeline/engine/cpu/downscale.h"

#include <limits.h>

void fl_downscale(fl_decoder *decoder, fl_plan *plans, int count, json_t *notes)
{
    int spare = INT_MAX;
    for (int i = 0; i < count; i++)
        spare = FL_MIN(spare, fl_plan_spare_factor(&plans[i]));
    int factor = fl_decoder_shrink(decoder, spare);
    for (int i = 0; factor > 1 && i < count; i++)
        fl_plan_shrink(&plans[i], factor);
    if (notes) /* decode is the first stage */
        json_object_set_new(json_array_get(notes, 0), "downscale", json_integer(factor));
}
