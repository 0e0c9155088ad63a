/* The plain C behind fl_pack_run for deep pixels. They have too many values for a table. */
#include "kernels/dispatch.h"

void fl_deep_pack_c(const fl_pack *pack, const fl_patch *src, fl_size padded, void *restrict dst)
{
    const fl_patch image = *src;
    fl_pack_steps steps =
        fl_pack_steps_for(pack->layout, padded.height, padded.width, image.channels);
    for (int y = 0; y < image.rect.height; y++) {
        const uint8_t *row = image.data + y * image.stride;
        for (int c = 0; c < image.channels; c++) {
            int x = 0;
            for (; x < image.rect.width; x++) {
                float value = fl_deep_load(row, image.dtype, (int64_t)x * image.channels + c);
                fl_pack_store(dst, pack->dtype, fl_pack_place(steps, y, x, c),
                              fl_deep_pack(pack, image.dtype, c, value));
            }
            for (; x < padded.width; x++)
                fl_pack_store(dst, pack->dtype, fl_pack_place(steps, y, x, c), 0);
        }
    }
}
