#include "clients/cli/preview/sheet.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/image/resample.h"
#include "pipeline/support/text.h"

enum { RGB = FL_SHEET_CHANNELS, GAP = 8, MAX_MEGAPIXELS = 256 };
enum { TITLE_HEIGHT = 16, CAPTION_LINES = 5, FOOTER_LINES = 2, LABEL_MARGIN = 2 };

/* The limit on a text once it is escaped. A line of the log holds that and a footnote's number. */
enum { TEXT_BYTES = 1900 };

/* The background is light enough that an image's black padding stands out. */
static const uint8_t background[RGB] = {52, 58, 70}, text_color[RGB] = {231, 234, 240},
                     faint_text_color[RGB] = {170, 178, 192}, label_text_color[RGB] = {0, 0, 0};

/* The grid */

/* Where there are several captions, each stands under its name. */
static int caption_height(const fl_sheet_layout *layout)
{
    return (CAPTION_LINES + (layout->captions > 1)) * FL_LINE_HEIGHT;
}

static int row_height(const fl_sheet_layout *layout)
{
    return layout->cell.height + TITLE_HEIGHT + layout->captions * caption_height(layout) + GAP;
}

static fl_rect room_of(const fl_sheet *sheet, int cell)
{
    const fl_sheet_layout *l = &sheet->layout;
    assert(cell >= 0 && cell < l->cells);
    return (fl_rect){GAP + cell / l->columns * row_height(l),
                     GAP + cell % l->columns * (l->cell.width + GAP), l->cell.height,
                     l->cell.width};
}

void fl_sheet_fill(const fl_sheet *sheet, fl_rect rect, const uint8_t color[RGB])
{
    assert(fl_rect_is_empty(rect) || fl_rect_contains(sheet->pixels.rect, rect));
    for (int y = rect.top; y < rect.top + rect.height; y++)
        for (int x = rect.left; x < rect.left + rect.width; x++)
            memcpy(fl_patch_at(&sheet->pixels, y, x), color, RGB);
}

fl_status fl_sheet_init(fl_sheet *sheet, fl_sheet_layout layout, fl_error *err)
{
    assert(!sheet->memory.data && layout.cells > 0 && layout.columns > 0);
    assert(layout.columns % layout.span == 0);
    int rows = (layout.cells + layout.columns - 1) / layout.columns;
    fl_size size = {GAP + rows * row_height(&layout),
                    GAP + layout.columns * (layout.cell.width + GAP)};
    if ((int64_t)size.height * size.width > (int64_t)MAX_MEGAPIXELS << 20)
        return fl_fail(err, FL_ERR_VALUE,
                       "a sheet of %s passes the limit of %d megapixels; lower --count or "
                       "--size",
                       fl_size_describe(size).text, MAX_MEGAPIXELS);
    sheet->layout = layout;
    /* The footer lies outside the sheet until it is needed. */
    fl_rect with_footer = {0, 0, size.height + FOOTER_LINES * FL_LINE_HEIGHT + GAP, size.width};
    FL_TRY(fl_buffer_patch(&sheet->memory, with_footer, RGB, &sheet->pixels, err));
    fl_sheet_fill(sheet, with_footer, background);
    sheet->pixels.rect.height = size.height;
    return fl_font_open(&sheet->font, err);
}

void fl_sheet_free(fl_sheet *sheet)
{
    fl_buffer_free(&sheet->memory);
    fl_font_close(&sheet->font);
    fl_arena_free(&sheet->arena);
}

fl_size fl_sheet_fit(fl_size image, fl_size room)
{
    double scale = fmin((double)room.height / image.height, (double)room.width / image.width);
    scale = scale > 1 ? floor(scale) : scale;
    return (fl_size){(int)fmax(round(image.height * scale), 1),
                     (int)fmax(round(image.width * scale), 1)};
}

fl_status fl_sheet_place(const fl_sheet *sheet, int cell, const fl_kernels *kernels,
                         const fl_patch *image, fl_rect *place, fl_error *err)
{
    assert(image->channels == RGB);
    fl_rect room = room_of(sheet, cell);
    fl_size in = fl_rect_size(image->rect), out = fl_sheet_fit(in, fl_rect_size(room));
    bool reduces = out.height < in.height || out.width < in.width;
    fl_resample resample = {
        {.mode = reduces ? FL_BILINEAR : FL_NEAREST_EXACT, .antialias = reduces}, in, out};
    *place = (fl_rect){room.top + (room.height - out.height) / 2,
                       room.left + (room.width - out.width) / 2, out.height, out.width};
    fl_patch part = fl_patch_view(&sheet->pixels, *place);
    part.rect = fl_rect_whole(out);
    fl_buffer scratch = {0};
    FL_TRY(fl_buffer_resize(&scratch, fl_resample_scratch(&resample, part.rect, RGB), err));
    fl_resample_run(kernels, &resample, image, &part, scratch.data);
    fl_buffer_free(&scratch);
    return FL_OK;
}

/* Text */

static fl_bytes bytes_of(const char *text)
{
    return (fl_bytes){(const uint8_t *)text, strlen(text)};
}

/* Makes one line of UTF-8 without control characters, and returns whether all of the text fitted.
 */
static bool make_printable(fl_bytes text, char out[TEXT_BYTES])
{
    static const char cut[] = " ...", nul[] = "\\x00";
    char line[TEXT_BYTES + sizeof nul], escaped[4 * sizeof line];
    size_t used = 0;
    for (size_t i = 0; i < text.size && used < TEXT_BYTES; i++) {
        char byte = (char)text.data[i];
        if (byte == '\0')
            used += (size_t)snprintf(line + used, sizeof nul, "%s", nul);
        else if (byte != '\r' || i + 1 == text.size || text.data[i + 1] != '\n')
            line[used++] = (char)(strchr("\t\r\n", byte) ? ' ' : byte);
    }
    line[used] = '\0';
    size_t length = strlen(fl_text_escape(line, escaped, sizeof escaped));
    bool fits = used < TEXT_BYTES && length < TEXT_BYTES;
    if (!fits)
        length = FL_MIN(length, TEXT_BYTES - sizeof cut);
    while ((escaped[length] & 0xc0) == 0x80) /* within a character */
        length--;
    snprintf(out, TEXT_BYTES, "%.*s%s", (int)length, escaped, fits ? "" : cut);
    return fits;
}

/* Gives the text's number, from 1, or 0 if there are too many. */
static fl_status add_footnote(fl_sheet *sheet, const char *text, int *number, fl_error *err)
{
    int at = 0;
    while (at < sheet->footnote_count && strcmp(sheet->footnotes[at], text) != 0)
        at++;
    *number = at < FL_MAX_FOOTNOTES ? at + 1 : 0;
    sheet->has_more_footnotes |= *number == 0;
    if (*number <= sheet->footnote_count)
        return FL_OK;
    if (!(sheet->footnotes[at] = fl_arena_text(&sheet->arena, text, strlen(text))))
        return fl_fail_memory(err);
    sheet->footnote_count++;
    return FL_OK;
}

/* A text of one line may be cut short without a footnote, since it is only a name. */
static fl_status render(fl_sheet *sheet, fl_bytes given, int width, int lines,
                        const uint8_t color[RGB], fl_rendered_text *rendered, fl_error *err)
{
    char text[TEXT_BYTES], numbered[TEXT_BYTES + sizeof "[-2147483648] "];
    bool fits = make_printable(given, text);
    FL_TRY(fl_font_render(sheet->font, text, width, lines, color, rendered, err));
    sheet->lacks_glyphs |= rendered->lacks_glyphs;
    if (!rendered->lacks_glyphs && (lines == 1 || (fits && !rendered->is_cut)))
        return FL_OK;
    int number;
    FL_TRY(add_footnote(sheet, text, &number, err));
    if (number > 0)
        snprintf(numbered, sizeof numbered, "[%d] %s", number, text);
    else
        snprintf(numbered, sizeof numbered, "[?] %s", text);
    return fl_font_render(sheet->font, numbered, width, lines, color, rendered, err);
}

static void blend_text(const fl_sheet *sheet, const fl_rendered_text *text, int top, int left,
                       fl_rect bounds)
{
    fl_rect rect = {top, left, text->size.height, text->size.width};
    rect = fl_rect_intersect(rect, fl_rect_intersect(bounds, sheet->pixels.rect));
    for (int y = rect.top; y < rect.top + rect.height; y++) {
        for (int x = rect.left; x < rect.left + rect.width; x++) {
            uint32_t ink = text->pixels[(size_t)(y - top) * text->size.width + (x - left)];
            uint8_t *pixel = fl_patch_at(&sheet->pixels, y, x);
            for (int c = 0; c < RGB; c++)
                pixel[c] = (ink >> (16 - 8 * c) & 255) + pixel[c] * (255 - (ink >> 24)) / 255;
        }
    }
}

/* The box is a whole number of lines high. Tall scripts may reach into the gap below it. */
static fl_status write_in(fl_sheet *sheet, fl_rect box, fl_bytes text, const uint8_t color[RGB],
                          fl_error *err)
{
    if (box.width <= 0)
        return FL_OK;
    fl_rendered_text rendered;
    FL_TRY(render(sheet, text, box.width, box.height / FL_LINE_HEIGHT, color, &rendered, err));
    box.height += GAP;
    blend_text(sheet, &rendered, box.top, box.left + rendered.left, box);
    return FL_OK;
}

fl_status fl_sheet_title(fl_sheet *sheet, int cell, const char *name, const char *note,
                         fl_error *err)
{
    fl_rect room = room_of(sheet, cell);
    fl_rect box = {room.top + room.height + TITLE_HEIGHT - FL_LINE_HEIGHT, room.left,
                   FL_LINE_HEIGHT, room.width};
    if (*note) {
        fl_rendered_text rendered;
        FL_TRY(render(sheet, bytes_of(note), box.width, 1, faint_text_color, &rendered, err));
        blend_text(sheet, &rendered, box.top, box.left + box.width - rendered.size.width, box);
        box.width -= rendered.size.width + GAP;
    }
    return write_in(sheet, box, bytes_of(name), text_color, err);
}

fl_status fl_sheet_caption(fl_sheet *sheet, int cell, int number, const char *name, fl_bytes text,
                           fl_error *err)
{
    const fl_sheet_layout *layout = &sheet->layout;
    assert(cell % layout->span == 0 && number < layout->captions);
    fl_rect room = room_of(sheet, cell);
    fl_rect box = {room.top + room.height + TITLE_HEIGHT + number * caption_height(layout),
                   room.left, FL_LINE_HEIGHT, layout->span * (room.width + GAP) - GAP};
    if (layout->captions > 1) {
        FL_TRY(write_in(sheet, box, bytes_of(name), faint_text_color, err));
        box.top += FL_LINE_HEIGHT;
    }
    box.height = CAPTION_LINES * FL_LINE_HEIGHT;
    return text.size > 0 ? write_in(sheet, box, text, text_color, err)
                         : write_in(sheet, box, bytes_of("(empty)"), faint_text_color, err);
}

static bool is_free(const fl_label_places *taken, fl_rect rect)
{
    for (int i = 0; i < taken->count; i++)
        if (!fl_rect_is_empty(fl_rect_intersect(rect, taken->at[i])))
            return false;
    return true;
}

/* Tries the outside and the inside of the box's top, and then of its bottom. If none is free, the
 * label is left at the first. */
static bool place_label(fl_rect box, fl_rect bounds, const fl_label_places *taken, fl_rect *label)
{
    int bottom = box.top + box.height, height = label->height;
    const int tops[] = {box.top - height, box.top, bottom, bottom - height, box.top - height};
    label->left = FL_MAX(FL_MIN(box.left, bounds.left + bounds.width - label->width), bounds.left);
    for (size_t i = 0; i < FL_COUNT(tops); i++) {
        label->top = FL_MAX(FL_MIN(tops[i], bounds.top + bounds.height - height), bounds.top);
        if (is_free(taken, *label))
            return true;
    }
    return false;
}

fl_status fl_sheet_label(fl_sheet *sheet, fl_rect box, fl_rect bounds, const char *text,
                         const uint8_t color[RGB], bool is_optional, fl_label_places *taken,
                         fl_error *err)
{
    fl_rendered_text rendered;
    FL_TRY(render(sheet, bytes_of(text), FL_MAX(bounds.width - 2 * LABEL_MARGIN, 1), 1,
                  label_text_color, &rendered, err));
    fl_rect label = {0, 0, rendered.size.height, rendered.size.width + 2 * LABEL_MARGIN};
    if (!place_label(box, bounds, taken, &label) && is_optional)
        return FL_OK;
    if (taken->count < (int)FL_COUNT(taken->at))
        taken->at[taken->count++] = label;
    fl_sheet_fill(sheet, fl_rect_intersect(label, bounds), color);
    blend_text(sheet, &rendered, label.top, label.left + LABEL_MARGIN, bounds);
    return FL_OK;
}

fl_status fl_sheet_finish(fl_sheet *sheet, const fl_log *log, fl_error *err)
{
    if (sheet->footnote_count == 0)
        return FL_OK;
    fl_log_line(log, "the sheet cannot show these texts whole:");
    for (int i = 0; i < sheet->footnote_count; i++)
        fl_log_line(log, "[%d] %s", i + 1, sheet->footnotes[i]);
    if (sheet->has_more_footnotes)
        fl_log_line(log, "[?] marks further ones; lower --count to read them");
    if (sheet->lacks_glyphs)
        fl_log_line(log, "boxes stand for characters that cannot be drawn; %s",
                    fl_font_advice(sheet->font));
    fl_rect *whole = &sheet->pixels.rect;
    fl_rect box = {whole->height, GAP, FOOTER_LINES * FL_LINE_HEIGHT, whole->width - 2 * GAP};
    whole->height += box.height + GAP;
    fl_rendered_text rendered;
    FL_TRY(fl_font_render(sheet->font, "Texts marked [N] are not whole here; preview printed them.",
                          box.width, FOOTER_LINES, faint_text_color, &rendered, err));
    blend_text(sheet, &rendered, box.top, box.left, box);
    return FL_OK;
}
