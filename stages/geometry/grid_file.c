#include "stages/geometry/grid_file.h"

#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, LENGTH_AT = MAGIC_SIZE + 2, MAX_GRID_RANK = 4 };

static uint64_t little_endian(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    while (size-- > 0)
        value = value << 8 | bytes[size];
    return value;
}

/* The header is the text of a Python dict, and the array's bytes follow it. */
static fl_status split(fl_bytes file, fl_arena *arena, const char **header, fl_bytes *body,
                       fl_error *err)
{
    if (file.size < LENGTH_AT + 4 || memcmp(file.data, magic, MAGIC_SIZE) != 0)
        return fl_fail(err, FL_ERR_VALUE, "not a .npy file");
    size_t length_size = file.data[MAGIC_SIZE] == 1 ? 2 : 4, start = LENGTH_AT + length_size;
    size_t length = little_endian(file.data + LENGTH_AT, length_size);
    if (length > file.size - start)
        return fl_fail(err, FL_ERR_VALUE, "the file ends within its header of %zu bytes", length);
    *header = fl_arena_text(arena, (const char *)file.data + start, length);
    *body = (fl_bytes){file.data + start + length, file.size - start - length};
    return *header ? FL_OK : fl_fail_memory(err);
}

/* The text from the key's value on; empty if there is no such key. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), ": ") : "";
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* How much of `text` to quote in a message. */
static int excerpt(const char *text, const char *stops)
{
    return (int)FL_MIN(strcspn(text, stops), 40);
}

static fl_status parse_item_size(const char *header, size_t *size, fl_error *err)
{
    const char *descr = value_of(header, "'descr'");
    *size = starts_with(descr, "'<f4'") ? 4 : starts_with(descr, "'<f8'") ? 8 : 0;
    if (*size == 0)
        return fl_fail(err, FL_ERR_VALUE, "the dtype is %.*s, not little-endian float32 or float64",
                       excerpt(descr, ",\n"), descr);
    if (!starts_with(value_of(header, "'fortran_order'"), "False"))
        return fl_fail(err, FL_ERR_VALUE,
                       "the array is not in C order; save numpy.ascontiguousarray(grid)");
    return FL_OK;
}

static fl_status parse_size(const char *header, int max_side, fl_size *size, fl_error *err)
{
    const char *shape = value_of(header, "'shape'"), *at = shape + (*shape == '(');
    long dims[MAX_GRID_RANK];
    int rank = 0;
    for (char *end; rank < MAX_GRID_RANK && *at >= '0' && *at <= '9'; at = end + strspn(end, ", "))
        dims[rank++] = strtol(at, &end, 10);

    bool is_grid = *at == ')' && (rank == 3 || (rank == 4 && dims[0] == 1)) && dims[rank - 1] == 2;
    long height = is_grid ? dims[rank - 3] : 0, width = is_grid ? dims[rank - 2] : 0;
    if (FL_MIN(height, width) < 1 || FL_MAX(height, width) > max_side)
        return fl_fail(err, FL_ERR_VALUE,
                       "the shape is %.*s), not (H, W, 2) or (1, H, W, 2) with sides from 1 to %d",
                       excerpt(shape, ")\n"), shape, max_side);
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
    const char *header;
    fl_bytes body;
    size_t item;
    FL_TRY(split(file, arena, &header, &body, err));
    FL_TRY(parse_item_size(header, &item, err));
    FL_TRY(parse_size(header, max_side, &grid->size, err));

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
