/* A .npy file is refused, or gives the numbers with which it ends. */
#include <math.h>
#include <string.h>

#include "fuzzing.h"
#include "stages/geometry/grid_file.h"

enum { MAX_SIDE = 64 };

/* Whether the file ends with the grid's numbers, as items of that size. */
static bool ends_with(fl_bytes file, const fl_grid *grid, size_t item_size)
{
    size_t count = (size_t)2 * grid->size.height * grid->size.width;
    if (count * item_size > file.size)
        return false;
    const uint8_t *body = file.data + file.size - count * item_size;
    for (size_t i = 0; i < count; i++) {
        union {
            float single;
            double twice;
        } item;
        memcpy(&item, body + i * item_size, item_size);
        float stored = item_size == sizeof(float) ? item.single : (float)item.twice;
        float given = i % 2 ? grid->points[i / 2].y : grid->points[i / 2].x;
        if (stored != given && !(isnan(stored) && isnan(given)))
            return false;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_bytes file = {data, length};
    fl_arena arena = {0};
    fl_grid grid;
    fl_error err;
    if (fl_grid_parse(file, MAX_SIDE, &arena, &grid, &err) == FL_OK) {
        require(FL_MIN(grid.size.height, grid.size.width) >= 1);
        require(FL_MAX(grid.size.height, grid.size.width) <= MAX_SIDE);
        require(ends_with(file, &grid, sizeof(float)) || ends_with(file, &grid, sizeof(double)));
    } else {
        require_refusal(err, FL_ERR_VALUE);
    }
    fl_arena_free(&arena);
    return 0;
}
