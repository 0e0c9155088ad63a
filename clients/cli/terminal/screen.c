#include "clients/cli/terminal/screen.h"

#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "pipeline/support/text.h"

enum { TEXT_SIZE = 4096, USUAL_WIDTH = 100, EIGHTHS = 8 };

static const char *const style_codes[] = {
    [FL_BOLD] = "1",  [FL_FAINT] = "2", [FL_ACCENT] = "36",
    [FL_GOOD] = "32", [FL_WARN] = "33", [FL_BAD] = "31",
};

/* Says whether the user's locale is UTF-8, and switches to UTF-8 either way to measure text. */
static bool set_up_locale(void)
{
    bool unicode = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    setlocale(LC_CTYPE, "C.UTF-8");
    return unicode;
}

fl_screen fl_screen_of(FILE *out)
{
    struct winsize size = {0};
    bool terminal = ioctl(fileno(out), TIOCGWINSZ, &size) == 0;
    const char *no_color = getenv("NO_COLOR"), *kind = getenv("TERM");
    return (fl_screen){
        .out = out,
        .width = size.ws_col > 0 ? size.ws_col : USUAL_WIDTH,
        .height = size.ws_row > 0 ? size.ws_row : INT_MAX,
        .color = terminal && !(no_color && *no_color) && kind && strcmp(kind, "dumb") != 0,
        .unicode = set_up_locale(),
    };
}

/* The bytes of escaped text that fit `room` columns, and in `columns` how many they take. */
static size_t fitting_bytes(const char *text, int room, int *columns)
{
    size_t used = 0;
    for (*columns = 0; text[used];) {
        wchar_t c = 0;
        int length = mbtowc(&c, text + used, MB_CUR_MAX), width = abs(wcwidth(c));
        if (length <= 0 || *columns + width > room)
            break;
        *columns += width;
        used += length;
    }
    return used;
}

int fl_screen_measure(const char *text)
{
    char safe[TEXT_SIZE];
    int columns;
    fitting_bytes(fl_text_escape(text, safe, sizeof safe), INT_MAX, &columns);
    return columns;
}

static bool is_shown(const fl_screen *screen)
{
    return screen->out && screen->row < screen->height;
}

static void skip(fl_screen *screen, int columns)
{
    columns = FL_MIN(FL_MAX(columns, 0), screen->width - screen->column);
    screen->column += columns;
    screen->blanks += columns;
}

static void write_text(fl_screen *screen, fl_style style, const char *text, int room)
{
    char safe[TEXT_SIZE];
    int columns;
    room = FL_MIN(room, screen->width - screen->column);
    int bytes = (int)fitting_bytes(fl_text_escape(text, safe, sizeof safe), room, &columns);
    screen->column += columns;
    if (bytes == 0 || !is_shown(screen))
        return;
    fprintf(screen->out, "%*s", screen->blanks, "");
    screen->blanks = 0;
    if (screen->color && style != FL_PLAIN)
        fprintf(screen->out, "\033[%sm%.*s\033[m", style_codes[style], bytes, safe);
    else
        fprintf(screen->out, "%.*s", bytes, safe);
}

#define FORMAT_INTO(text, format)                    \
    do {                                             \
        va_list args;                                \
        va_start(args, format);                      \
        vsnprintf(text, sizeof(text), format, args); \
        va_end(args);                                \
    } while (0)

void fl_screen_put(fl_screen *screen, fl_style style, const char *format, ...)
{
    char text[TEXT_SIZE];
    FORMAT_INTO(text, format);
    write_text(screen, style, text, INT_MAX);
}

void fl_screen_cell(fl_screen *screen, fl_style style, int width, const char *format, ...)
{
    char text[TEXT_SIZE];
    FORMAT_INTO(text, format);
    int end = screen->column + abs(width);
    if (width < 0)
        skip(screen, -width - fl_screen_measure(text));
    write_text(screen, style, text, abs(width));
    skip(screen, end - screen->column);
}

void fl_screen_phrase(fl_screen *screen, fl_style style, int gap, const char *format, ...)
{
    char text[TEXT_SIZE];
    FORMAT_INTO(text, format);
    if (screen->column > 0 && screen->column + gap + fl_screen_measure(text) > screen->width)
        fl_screen_newline(screen);
    skip(screen, screen->column > 0 ? gap : 0);
    write_text(screen, style, text, INT_MAX);
}

void fl_screen_paragraph(fl_screen *screen, fl_style style, const char *text)
{
    while (*text) {
        int length = (int)strcspn(text, " ");
        fl_screen_phrase(screen, style, 1, "%.*s", length, text);
        text += length + strspn(text + length, " ");
    }
    fl_screen_newline(screen);
}

static void write_block(fl_screen *screen, fl_style style, const char *const blocks[EIGHTHS],
                        double share)
{
    int eighths = (int)lround(EIGHTHS * fmin(fmax(share, 0), 1));
    if (screen->unicode ? eighths == 0 : eighths < EIGHTHS / 2)
        skip(screen, 1);
    else
        write_text(screen, style, screen->unicode ? blocks[eighths - 1] : "#", 1);
}

void fl_screen_bar(fl_screen *screen, fl_style style, int width, double share)
{
    /* Thin, so that the bars of neighboring rows stay apart. */
    static const char *const blocks[EIGHTHS] = {"╸", "╸", "╸", "╸", "╸", "━", "━", "━"};
    for (int i = 0; i < width; i++)
        write_block(screen, style, blocks, share * width - i);
}

void fl_screen_level(fl_screen *screen, fl_style style, double share)
{
    static const char *const blocks[EIGHTHS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    write_block(screen, style, blocks, share);
}

void fl_screen_newline(fl_screen *screen)
{
    /* In the last column, erasing would take the last character too. */
    if (is_shown(screen) && screen->overwrites && screen->column - screen->blanks < screen->width)
        fputs("\033[K", screen->out);
    screen->row++;
    screen->column = screen->blanks = 0;
    if (is_shown(screen))
        fputc('\n', screen->out);
}
