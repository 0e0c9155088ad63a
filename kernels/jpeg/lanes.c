#include "kernels/jpeg/lane_turns.h"

void fl_walk_lane_resume(const fl_skips *skips, fl_walk_lane *lane)
{
    size_t kind = lane->state / FL_SKIP_STATES, sum = lane->state % FL_SKIP_STATES;
    if (sum >= FL_SKIP_NOTHING) {
        const fl_mcu_block *block = &skips->scan->mcu[kind];
        const fl_symbol *symbol = fl_huffman_find(sum == FL_SKIP_NOTHING ? block->dc : block->ac,
                                                  fl_window_at(skips->scan->stream, lane->bit));
        if (symbol->advance != FL_NO_SYMBOL) {
            lane->bit += symbol->length;
            lane->state -= FL_SKIP_NOTHING - fl_skip_of(symbol) / FL_SKIP_ADVANCE;
        }
    }
    bool is_flaw = skips->resumed[lane->state] < 0;
    if (is_flaw) {
        lane->bit++;
        lane->state = kind * FL_SKIP_STATES + FL_SKIP_END;
    }
    *lane->next = (uint32_t)lane->bit | (is_flaw ? FL_AFTER_FLAW : 0);
    lane->next += skips->has_ended[lane->state];
    lane->state = skips->resumed[lane->state];
}

void fl_jpeg_walk_lanes_c(const fl_skips *skips, fl_walk_lane *lanes, int count)
{
    fl_walk_in_turns(skips, lanes, count);
}
