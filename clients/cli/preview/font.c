#include "clients/cli/preview/font.h"

#include <assert.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "clients/cli/preview/glyphs.h"

enum { FONT_PIXELS = 11, ASCENT = 11 };

/* What we use of Pango and Cairo. Both keep their ABI for as long as the soname stays the same. */

#define PANGO_LIBRARY "libpangocairo-1.0.so.0"

enum { PANGO_SCALE = 1024, PANGO_WRAP_WORD_CHAR = 2, PANGO_ELLIPSIZE_END = 3 };
enum { CAIRO_FORMAT_ARGB32 = 0, CAIRO_ANTIALIAS_GRAY = 2 };

typedef struct {
    int x, y, width, height;
} pango_rectangle;

/* clang-format off */
#define FUNCTIONS(X)                                                                        \
    X(void *, pango_cairo_font_map_get_default, (void))                                     \
    X(void *, pango_font_map_create_context, (void *))                                      \
    X(void, pango_cairo_context_set_font_options, (void *, const void *))                   \
    X(void *, pango_font_description_from_string, (const char *))                           \
    X(void, pango_font_description_set_absolute_size, (void *, double))                     \
    X(void, pango_font_description_free, (void *))                                          \
    X(void *, pango_layout_new, (void *))                                                   \
    X(void, pango_layout_set_font_description, (void *, const void *))                      \
    X(void, pango_layout_set_wrap, (void *, int))                                           \
    X(void, pango_layout_set_ellipsize, (void *, int))                                      \
    X(void, pango_layout_set_width, (void *, int))                                          \
    X(void, pango_layout_set_height, (void *, int))                                         \
    X(void, pango_layout_set_text, (void *, const char *, int))                             \
    X(int, pango_layout_get_baseline, (void *))                                             \
    X(int, pango_layout_get_unknown_glyphs_count, (void *))                                 \
    X(int, pango_layout_is_ellipsized, (void *))                                            \
    X(void, pango_layout_get_pixel_extents, (void *, pango_rectangle *, pango_rectangle *)) \
    X(void, pango_cairo_show_layout, (void *, void *))                                      \
    X(void *, cairo_font_options_create, (void))                                            \
    X(void, cairo_font_options_set_antialias, (void *, int))                                \
    X(void, cairo_font_options_destroy, (void *))                                           \
    X(void *, cairo_image_surface_create_for_data, (uint8_t *, int, int, int, int))         \
    X(void, cairo_surface_destroy, (void *))                                                \
    X(void *, cairo_create, (void *))                                                       \
    X(void, cairo_set_source_rgb, (void *, double, double, double))                         \
    X(void, cairo_move_to, (void *, double, double))                                        \
    X(int, cairo_status, (void *))                                                          \
    X(void, cairo_destroy, (void *))                                                        \
    X(void, g_object_unref, (void *))
/* clang-format on */

struct fl_font {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration. */
#define DECLARE(result, name, parameters) result(*name) parameters;
    FUNCTIONS(DECLARE)
    bool has_pango;
    void *layout; /* NULL for the built-in font */
    fl_buffer pixels;
};

static fl_status clear_pixels(fl_font *font, fl_size size, fl_rendered_text *rendered,
                              fl_error *err)
{
    FL_TRY(fl_buffer_resize(&font->pixels, sizeof(uint32_t) * size.height * size.width, err));
    rendered->pixels = memset(font->pixels.data, 0, font->pixels.size);
    rendered->size = size;
    return FL_OK;
}

/* Pango */

/* The library is never unloaded, since GLib's types cannot be. */
static bool load_pango(fl_font *font)
{
    void *library = dlopen(PANGO_LIBRARY, RTLD_NOW | RTLD_LOCAL), *symbol = library;
#define LOAD(result, name, parameters)              \
    if (symbol && (symbol = dlsym(library, #name))) \
        memcpy((void *)&font->name, (void *)&symbol, sizeof symbol);
    FUNCTIONS(LOAD)
    return symbol != NULL;
}

static void make_layout(fl_font *f)
{
    void *context = f->pango_font_map_create_context(f->pango_cairo_font_map_get_default());
    /* A desktop may ask for colored edges, which suit only its own screen. */
    void *options = f->cairo_font_options_create();
    f->cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    f->pango_cairo_context_set_font_options(context, options);
    f->cairo_font_options_destroy(options);
    f->layout = f->pango_layout_new(context);
    f->g_object_unref(context);
    void *description = f->pango_font_description_from_string("sans-serif");
    f->pango_font_description_set_absolute_size(description, FONT_PIXELS * PANGO_SCALE);
    f->pango_layout_set_font_description(f->layout, description);
    f->pango_font_description_free(description);
    f->pango_layout_set_wrap(f->layout, PANGO_WRAP_WORD_CHAR);
    f->pango_layout_set_ellipsize(f->layout, PANGO_ELLIPSIZE_END);
}

static fl_status render_with_pango(fl_font *f, const char *text, int width, int lines,
                                   const uint8_t color[3], fl_rendered_text *rendered,
                                   fl_error *err)
{
    f->pango_layout_set_width(f->layout, width * PANGO_SCALE);
    f->pango_layout_set_height(f->layout, lines * FL_LINE_HEIGHT * PANGO_SCALE);
    f->pango_layout_set_text(f->layout, text, -1);
    pango_rectangle ink, box;
    f->pango_layout_get_pixel_extents(f->layout, &ink, &box);
    /* Fonts differ widely in the room that they leave above a line, so the baseline places it. */
    int line_top = f->pango_layout_get_baseline(f->layout) / PANGO_SCALE - ASCENT;
    int top = ink.height > 0 ? FL_MIN(ink.y, line_top) : line_top;
    int bottom = FL_MAX(ink.y + ink.height, line_top + FL_LINE_HEIGHT);
    int left = FL_MIN(ink.x, box.x), right = FL_MAX(ink.x + ink.width, box.x + box.width);
    fl_size size = {bottom - top, FL_MAX(right - left, 1)};
    FL_TRY(clear_pixels(f, size, rendered, err));
    rendered->left = FL_MAX(FL_MIN(left, width - size.width), 0);
    rendered->is_cut = f->pango_layout_is_ellipsized(f->layout);
    rendered->lacks_glyphs = f->pango_layout_get_unknown_glyphs_count(f->layout) > 0;

    void *surface =
        f->cairo_image_surface_create_for_data(f->pixels.data, CAIRO_FORMAT_ARGB32, size.width,
                                               size.height, size.width * (int)sizeof(uint32_t));
    void *cairo = f->cairo_create(surface);
    f->cairo_set_source_rgb(cairo, color[0] / 255.0, color[1] / 255.0, color[2] / 255.0);
    f->cairo_move_to(cairo, -left, -top);
    f->pango_cairo_show_layout(cairo, f->layout);
    rendered->lacks_glyphs |= f->cairo_status(cairo) != 0; /* as with a damaged font */
    f->cairo_destroy(cairo);
    f->cairo_surface_destroy(surface);
    return FL_OK;
}

/* The built-in font */

enum { GLYPH_TOP = 4 };

typedef struct {
    uint32_t *pixels, color;
    fl_size size;
    int x, y;
} pen;

/* Of a byte of UTF-8. The first byte of a character outside ASCII stands for all of it. */
static int width_of(char byte)
{
    return (byte & 0xc0) == 0x80 ? 0 : fl_glyph_advance(byte);
}

static void write_byte(pen *p, char byte)
{
    int columns = FL_MIN(FL_MIN(width_of(byte), FL_GLYPH_WIDTH), p->size.width - p->x);
    for (int y = 0; y < FL_GLYPH_HEIGHT; y++)
        for (int x = 0; x < columns; x++)
            if (fl_glyph_has_ink(byte, y, x))
                p->pixels[(size_t)(p->y + GLYPH_TOP + y) * p->size.width + p->x + x] = p->color;
    p->x += width_of(byte);
}

/* How many bytes of the text fit in that width. */
static size_t fitting_length(const char *text, int width)
{
    size_t length = 0;
    while (text[length] && (width -= width_of(text[length])) >= 0)
        length++;
    return length;
}

static fl_status render_built_in(fl_font *font, const char *text, int width, int lines,
                                 const uint8_t color[3], fl_rendered_text *rendered, fl_error *err)
{
    int whole_width = 0;
    for (const char *byte = text; *byte; byte++) {
        whole_width += width_of(*byte);
        rendered->lacks_glyphs |= (*byte & 0x80) != 0;
    }
    fl_size size = {lines * FL_LINE_HEIGHT, FL_MAX(FL_MIN(whole_width, width), 1)};
    FL_TRY(clear_pixels(font, size, rendered, err));
    pen p = {(void *)font->pixels.data, 0xffU << 24 | color[0] << 16 | color[1] << 8 | color[2],
             size};
    for (int line = 1; line <= lines; line++, p.x = 0, p.y += FL_LINE_HEIGHT) {
        size_t length = fitting_length(text, width);
        const char *space = text[length] ? memrchr(text, ' ', length + 1) : NULL;
        rendered->is_cut = text[length] && line == lines;
        if (rendered->is_cut)
            length = fitting_length(text, width - 3 * width_of('.'));
        else if (space)
            length = (size_t)(space + 1 - text);
        for (; length > 0; length--)
            write_byte(&p, *text++);
        for (int dot = 0; dot < 3 && rendered->is_cut; dot++)
            write_byte(&p, '.');
    }
    return FL_OK;
}

/* The interface, which chooses between the two */

static void drop_layout(fl_font *font)
{
    if (font->layout)
        font->g_object_unref(font->layout);
    font->layout = NULL;
}

fl_status fl_font_open(fl_font **font, fl_error *err)
{
    fl_font *f = *font = calloc(1, sizeof *f);
    if (!f)
        return fl_fail_memory(err);
    if (!(f->has_pango = load_pango(f)))
        return FL_OK;
    make_layout(f);
    f->pango_layout_set_text(f->layout, "Aa 0:", -1);
    if (f->pango_layout_get_unknown_glyphs_count(f->layout) > 0)
        drop_layout(f); /* the system has no font at all */
    return FL_OK;
}

void fl_font_close(fl_font **font)
{
    if (*font) {
        drop_layout(*font);
        fl_buffer_free(&(*font)->pixels);
    }
    free(*font);
    *font = NULL;
}

const char *fl_font_advice(const fl_font *font)
{
    return font->has_pango
               ? "install a font that has them, such as Debian's fonts-noto-core, fonts-noto-cjk "
                 "or fonts-noto-color-emoji"
               : "install Pango and a font that has them, such as Debian's libpangocairo-1.0-0 and "
                 "fonts-noto-core";
}

fl_status fl_font_render(fl_font *font, const char *text, int width, int lines,
                         const uint8_t color[3], fl_rendered_text *rendered, fl_error *err)
{
    assert(width > 0 && lines > 0);
    *rendered = (fl_rendered_text){0};
    return font->layout ? render_with_pango(font, text, width, lines, color, rendered, err)
                        : render_built_in(font, text, width, lines, color, rendered, err);
}
