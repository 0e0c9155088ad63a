#include "kernels/image/erase.h"

#include "kernels/formulas/packing.h"

void fl_erase_run(const fl_erase *erase, const fl_pack *pack, fl_size size, int channels,
                  void *packed)
{
    fl_rect box = erase->box;
    assert(channels <= FL_MAX_CHANNELS && fl_rect_contains(fl_rect_whole(size), box));
    assert(!erase->noise || fl_pack_holds_floats(pack));
    fl_pack_steps steps = fl_pack_steps_for(pack->layout, size.height, size.width, channels);
    for (int c = 0; c < channels; c++) {
        for (int row = 0; row < box.height; row++) {
            int64_t at = fl_pack_place(steps, box.top + row, box.left, c);
            for (int column = 0; column < box.width; column++, at += steps.column)
                fl_pack_store(packed, pack->dtype, at, fl_erase_value(erase, row, column, c));
        }
    }
}
