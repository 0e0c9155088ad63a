#include "stages/geometry/grid_file.h"

#include <string.h>

#include "stages/decode/array/npy_header.h"

static uint64_t little_endian(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    while (size-- > 0)
        value = value << 8 | bytes[size];
    return value;
}

static fl_status find_item_size(const fl_npy_header *header, size_t *size, fl_error *err)
{
    *size = strcmp(header->dtype, "'<f4'") == 0 ? 4 : strcmp(header->dtype, "'<f8'") == 0 ? 8 : 0;
    if (*size == 0)
        return fl_fail(err, FL_ERR_VALUE, "the dtype is %s, not little-endian float32 or float64",
                       header->dtype);
    if (header->is_fortran_order)
        return fl_fail(err, FL_ERR_VALUE,
                       "the array is not in C order; save numpy.ascontiguousarray(grid)");
    return FL_OK;
}

static fl_status find_size(const fl_npy_header *header, int max_side, fl_size *size, fl_error *err)
{
    const int64_t *dims = header->dims;
    int rank = header->rank;
    bool is_grid = (rank == 3 || (rank == 4 && dims[0] == 1)) && dims[rank - 1] == 2;
    int64_t height = is_grid ? dims[rank - 3] : 0, width = is_grid ? dims[rank - 2] : 0;
    if (FL_MIN(height, width) < 1 || FL_MAX(height, width) > max_side)
        return fl_fail(err, FL_ERR_VALUE,
                       "the shape is %s, not (H, W, 2) or (1, H, W, 2) with sides from 1 to %d",
                       header->shape, max_side);
    *size = (fl_size){(int)height, (int)width};
    return FL_OK;
}

static float read_real(const uint8_t *bytes, size_t size)
{
    uint64_t bits = little_endian(bytes, size);
    union {
        uint32_t bits32;
        uint64_t bits64;
        float single;
        double twice;
    } item;
    if (size == sizeof(float)) {
        item.bits32 = (uint32_t)bits;
        return item.single;
    }
    item.bits64 = bits;
    return (float)item.twice;
}

fl_status fl_grid_parse(fl_bytes file, int max_side, fl_arena *arena, fl_grid *grid, fl_error *err)
{
    fl_npy_header header;
    size_t header_size, item;
    FL_TRY(fl_npy_header_size(file, file.size, &header_size, err));
    FL_TRY(fl_npy_header_parse((fl_bytes){file.data, header_size}, &header, err));
    FL_TRY(find_item_size(&header, &item, err));
    FL_TRY(find_size(&header, max_side, &grid->size, err));

    fl_bytes body = {file.data + header_size, file.size - header_size};
    size_t count = (size_t)grid->size.height * grid->size.width;
    if (body.size != count * 2 * item)
        return fl_fail(err, FL_ERR_VALUE, "the file has %zu bytes of data, but its shape needs %zu",
                       body.size, count * 2 * item);
    fl_point *points = fl_arena_alloc(arena, count * sizeof *points);
    if (!points)
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        points[i] = (fl_point){read_real(body.data + 2 * i * item, item),
                               read_real(body.data + (2 * i + 1) * item, item)};
    grid->points = points;
    return FL_OK;
}
