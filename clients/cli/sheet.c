#include "clients/cli/sheet.h"

#include <assert.h>
#include <math.h>
#include <png.h>
#include <stb_easy_font.h>
#include <stdio.h>
#include <string.h>

#include "kernels/image/resample.h"

enum { RGB = 3, GAP = 8, CAPTION_HEIGHT = 16, TEXT_TOP = 5, MAX_MEGAPIXELS = 256 };

/* The font draws a letter as a few rectangles, each of four corners. */
enum { CAPTION_SIZE = 64, MAX_RECTANGLES = 16 * CAPTION_SIZE };

typedef struct {
    float x, y, z;
    uint8_t color[4];
} corner;

/* The background is light enough that an image's black padding stands out. */
static const uint8_t background[RGB] = {52, 58, 70}, text_color[RGB] = {231, 234, 240},
                     faint_text_color[RGB] = {170, 178, 192};

static void fill(const fl_sheet *sheet, fl_rect rect, const uint8_t color[RGB])
{
    for (int y = rect.top; y < rect.top + rect.height; y++)
        for (int x = rect.left; x < rect.left + rect.width; x++)
            memcpy(fl_patch_at(&sheet->pixels, y, x), color, RGB);
}

fl_status fl_sheet_init(fl_sheet *sheet, int cells, int columns, fl_size cell, fl_error *err)
{
    assert(!sheet->memory.data && cells > 0 && columns > 0);
    int rows = (cells + columns - 1) / columns;
    fl_size size = {GAP + rows * (cell.height + CAPTION_HEIGHT + GAP),
                    GAP + columns * (cell.width + GAP)};
    if ((int64_t)size.height * size.width > (int64_t)MAX_MEGAPIXELS << 20)
        return fl_fail(err, FL_ERR_VALUE,
                       "a sheet of %s passes the limit of %d megapixels; lower --count or "
                       "--size",
                       fl_size_describe(size).text, MAX_MEGAPIXELS);
    sheet->cell = cell;
    sheet->columns = columns;
    FL_TRY(fl_buffer_patch(&sheet->memory, fl_rect_whole(size), RGB, &sheet->pixels, err));
    fill(sheet, sheet->pixels.rect, background);
    return FL_OK;
}

static fl_rect room_of(const fl_sheet *sheet, int cell)
{
    return (fl_rect){GAP + cell / sheet->columns * (sheet->cell.height + CAPTION_HEIGHT + GAP),
                     GAP + cell % sheet->columns * (sheet->cell.width + GAP), sheet->cell.height,
                     sheet->cell.width};
}

fl_size fl_sheet_fit(fl_size image, fl_size room)
{
    double scale = fmin((double)room.height / image.height, (double)room.width / image.width);
    scale = scale > 1 ? floor(scale) : scale;
    return (fl_size){(int)fmax(round(image.height * scale), 1),
                     (int)fmax(round(image.width * scale), 1)};
}

fl_status fl_sheet_place(const fl_sheet *sheet, int cell, const fl_kernels *kernels,
                         const fl_patch *image, fl_error *err)
{
    assert(image->channels == RGB);
    fl_size in = {image->rect.height, image->rect.width}, out = fl_sheet_fit(in, sheet->cell);
    bool reduces = out.height < in.height || out.width < in.width;
    fl_resample resample = {
        {.mode = reduces ? FL_BILINEAR : FL_NEAREST_EXACT, .antialias = reduces}, in, out};
    fl_rect room = room_of(sheet, cell);
    fl_patch place = {fl_patch_at(&sheet->pixels, room.top + (room.height - out.height) / 2,
                                  room.left + (room.width - out.width) / 2),
                      sheet->pixels.stride, RGB, fl_rect_whole(out)};
    fl_buffer scratch = {0};
    FL_TRY(fl_buffer_resize(&scratch, fl_resample_scratch(&resample, place.rect, RGB), err));
    fl_resample_run(kernels, &resample, image, &place, scratch.data);
    fl_buffer_free(&scratch);
    return FL_OK;
}

/* Returns the text's width. */
static int write_text(const fl_sheet *sheet, fl_rect box, bool on_right, const char *text,
                      const uint8_t color[RGB])
{
    char ascii[CAPTION_SIZE];
    snprintf(ascii, sizeof ascii, "%s", text);
    for (char *c = ascii; *c; c++)
        *c = *c >= ' ' && *c <= '~' ? *c : '?';
    int width = stb_easy_font_width(ascii), left = box.left + (on_right ? box.width - width : 0);
    corner quads[MAX_RECTANGLES][4];
    int count = stb_easy_font_print((float)left, (float)(box.top + TEXT_TOP), ascii, NULL, quads,
                                    sizeof quads);
    for (int i = 0; i < count; i++) {
        corner from = quads[i][0], to = quads[i][2];
        fl_rect stroke = {(int)from.y, (int)from.x, (int)(to.y - from.y), (int)(to.x - from.x)};
        fill(sheet, fl_rect_intersect(stroke, box), color);
    }
    return width;
}

void fl_sheet_caption(const fl_sheet *sheet, int cell, const char *name, const char *note)
{
    fl_rect room = room_of(sheet, cell);
    fl_rect box = {room.top + room.height, room.left, CAPTION_HEIGHT, room.width};
    box.width -= write_text(sheet, box, true, note, faint_text_color) + GAP;
    write_text(sheet, box, false, name, text_color);
}

fl_status fl_sheet_write(const fl_sheet *sheet, const char *path, fl_error *err)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)sheet->pixels.rect.width,
                       .height = (png_uint_32)sheet->pixels.rect.height,
                       .format = PNG_FORMAT_RGB};
    /* Not libpng's own opening, which after a failure removes the path, even a device's. */
    FILE *file = fopen(path, "wbe");
    bool written = file && png_image_write_to_stdio(&image, file, false, sheet->pixels.data,
                                                    (png_int_32)sheet->pixels.stride, NULL);
    if ((file && fclose(file) != 0) || !written)
        return fl_fail(err, FL_ERR_IO, "cannot write %s: %m", path);
    return FL_OK;
}
