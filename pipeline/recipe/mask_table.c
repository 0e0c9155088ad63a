#include "pipeline/recipe/mask_table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/text.h"
#include "stages/decode/mask_labels.h"

enum { RGB = 3, MAX_LEVEL = 255, MAX_ENTRIES = FL_MAX_MASK_VALUE + 1, MAX_LINE = 1024 };

#define DIGITS "0123456789"
#define SEPARATORS " \t,;:|()[]\"'"

typedef struct {
    fl_mask_entry entry;
    bool amends; /* it is a map's own, and takes the place of a listed color's */
} written_entry;

typedef struct {
    fl_buffer entries; /* of written_entry */
    int listed_colors;
    fl_mask_table *table;
    fl_error *err;
} table_reader;

static fl_status add_entry(table_reader *r, uint32_t value, int label, bool amends)
{
    if (r->entries.size / sizeof(written_entry) == MAX_ENTRIES)
        return fl_fail(r->err, FL_ERR_VALUE, "the table is over the limit of %d entries",
                       MAX_ENTRIES);
    written_entry written = {{value, (uint16_t)label}, amends};
    return fl_buffer_append(&r->entries, &written, sizeof written, r->err);
}

static fl_status add_listed_color(table_reader *r, uint32_t color)
{
    _Static_assert(MAX_ENTRIES <= FL_MAX_MASK_LABEL + 1, "every listed color has a label");
    return add_entry(r, color, r->listed_colors++, false);
}

static fl_status add_place(const table_reader *r, fl_status status, fl_place place)
{
    if (status != FL_ERR_VALUE)
        return status;
    fl_error_context(r->err, "mask_labels");
    return fl_error_at(r->err, place);
}

/* Numbers and colors in text */

/* Moves past a whole number of at most `max`. Gives -1 if there is none. */
static int take_number(const char **text, int max)
{
    *text += strspn(*text, " ");
    size_t digits = strspn(*text, DIGITS);
    long number = digits > 0 ? strtol(*text, NULL, 10) : -1;
    *text += digits + strspn(*text + digits, " ");
    return number <= max ? (int)number : -1;
}

typedef struct {
    int first, last;
} number_range;

/* Reads 7 or 1-150. */
static bool parse_range(const char *text, int max, number_range *range)
{
    range->first = range->last = take_number(&text, max);
    if (*text == '-') {
        text++;
        range->last = take_number(&text, max);
    }
    return !*text && range->first >= 0 && range->last >= range->first;
}

/* What a text holds between its separators. */
typedef struct {
    int words, numbers, colors;
    uint32_t color; /* the last: three numbers in a row, or #rrggbb */
} color_scan;

static bool is_hex_color(const char *word)
{
    size_t length = strcspn(word, SEPARATORS);
    return *word == '#' && length == strlen("#rrggbb") &&
           strspn(word + 1, DIGITS "abcdefABCDEF") == length - 1;
}

static color_scan scan_colors(const char *text)
{
    color_scan scan = {0};
    int levels[RGB], in_a_row = 0;
    for (size_t length; *(text += strspn(text, SEPARATORS)); text += length) {
        length = strcspn(text, SEPARATORS);
        bool is_number = strspn(text, DIGITS) == length;
        int level = is_number ? take_number(&(const char *){text}, MAX_LEVEL) : -1;
        if (level >= 0)
            levels[in_a_row] = level;
        in_a_row = level >= 0 ? in_a_row + 1 : 0;
        scan.numbers += is_number;
        if (in_a_row == RGB) {
            scan.color = fl_mask_color(levels[0], levels[1], levels[2]);
            scan.colors++;
            scan.numbers -= RGB;
            in_a_row = 0;
        } else if (is_hex_color(text)) {
            scan.color = FL_MASK_COLOR | (uint32_t)strtoul(text + 1, NULL, 16);
            scan.colors++;
        } else {
            scan.words += !is_number;
        }
    }
    return scan;
}

static bool parse_color(const char *text, uint32_t *color)
{
    color_scan scan = scan_colors(text);
    *color = scan.color;
    return scan.colors == 1 && scan.numbers + scan.words == 0;
}

/* A file of colors */

/* A header has to say that the colors are red, green and blue, in that order. A line that only
 * lacks its color is no header, since passing over it would shift every label. */
static bool is_header(const char *line)
{
    char letters[MAX_LINE + 1], *end = letters;
    for (; *line; line++)
        if (isalpha((unsigned char)*line))
            *end++ = (char)tolower((unsigned char)*line);
    *end = '\0';
    return strstr(letters, "rgb") || strstr(letters, "redgreenblue") || strstr(letters, "hex");
}

static fl_status read_line(table_reader *r, const char *line, bool is_first)
{
    color_scan scan = scan_colors(line);
    if (scan.colors > 0 && *line == '#' && !is_hex_color(line))
        return fl_fail(r->err, FL_ERR_VALUE,
                       "'%.80s' is commented out, so it is unclear whether its color takes a "
                       "label; delete the line or its #",
                       line);
    if (scan.colors == 1 && scan.numbers == 0)
        return add_listed_color(r, scan.color);
    if (is_first && scan.colors + scan.numbers == 0 && is_header(line))
        return FL_OK;
    return fl_fail(r->err, FL_ERR_VALUE,
                   "'%.80s' is not one color (red, green and blue, from 0 to 255) with a name and "
                   "no other number%s; for a file of another form, write the table in the recipe, "
                   "as in {\"128,0,0\": 1} or {7: 0}",
                   line, is_first ? ", nor a header such as name,r,g,b" : "");
}

static fl_status read_color_file(table_reader *r, const char *name, fl_bytes file)
{
    if (memchr(file.data, '\0', file.size))
        return fl_fail(r->err, FL_ERR_VALUE, "%s is not UTF-8 text; save it as CSV UTF-8", name);
    const char *at = (const char *)file.data, *end = at + file.size;
    at += fl_text_mark_length(at, file.size);
    bool is_first = true;
    for (int number = 1; at < end; number++) {
        char line[MAX_LINE + 1];
        size_t length = 0;
        for (; at < end && *at != '\r' && *at != '\n'; at++) {
            if (length == MAX_LINE)
                return fl_fail(r->err, FL_ERR_VALUE, "%s, line %d: it is over %d bytes long", name,
                               number, MAX_LINE);
            line[length++] = *at;
        }
        line[length] = '\0';
        at += at + 1 < end && at[0] == '\r' && at[1] == '\n' ? 2 : at < end;
        if (strspn(line, SEPARATORS) == length)
            continue;
        if (read_line(r, fl_text_trim(line), is_first) != FL_OK)
            return fl_error_context(r->err, "%s, line %d", name, number);
        is_first = false;
    }
    return r->listed_colors > 0 ? FL_OK : fl_fail(r->err, FL_ERR_VALUE, "%s has no color", name);
}

/* The recipe's own forms */

static bool parse_list_item(const fl_node *item, uint32_t *color)
{
    if (item->kind == FL_NODE_SCALAR)
        return parse_color(item->text, color);
    if (item->kind != FL_NODE_LIST || item->count != RGB)
        return false;
    int64_t levels[RGB] = {0}, *level = levels;
    for (const fl_node *part = item->first; part; part = part->next, level++)
        if (part->kind != FL_NODE_SCALAR || !fl_text_to_count(part->text, level) ||
            *level > MAX_LEVEL)
            return false;
    *color = fl_mask_color(levels[0], levels[1], levels[2]);
    return true;
}

/* A list of plain numbers is refused: some tools index one by value, and others by label. */
static fl_status read_listed_colors(table_reader *r, const fl_node *node, fl_bytes file)
{
    if (node->kind == FL_NODE_SCALAR)
        return add_place(r, read_color_file(r, node->text, file), node->place);
    if (node->kind != FL_NODE_LIST)
        return fl_fail_at(r->err, node->place, "mask_labels: colors must be a list or a path");
    for (const fl_node *item = node->first; item; item = item->next) {
        uint32_t color;
        if (!parse_list_item(item, &color))
            return fl_fail_at(r->err, item->place,
                              "mask_labels: a list holds colors, such as [128, 0, 0]; for stored "
                              "values write a map from value to label, such as {0: 0, 255: 1}");
        FL_TRY(add_place(r, add_listed_color(r, color), item->place));
    }
    return FL_OK;
}

static fl_status read_entry(table_reader *r, const fl_node *node)
{
    number_range labels, values = {0};
    if (node->kind == FL_NODE_NULL)
        return fl_fail(r->err, FL_ERR_VALUE,
                       "'%s' has no label; a color needs quotes, as in {\"128,0,0\": 1}",
                       node->key);
    if (node->kind != FL_NODE_SCALAR || !parse_range(node->text, FL_MAX_MASK_LABEL, &labels))
        return fl_fail(r->err, FL_ERR_VALUE, "the label of '%s' must be from 0 to %d, not %s",
                       node->key, FL_MAX_MASK_LABEL, fl_node_describe(node));
    bool is_default = strcmp(node->key, "default") == 0;
    uint32_t color;
    if (!is_default && parse_color(node->key, &color))
        values.first = values.last = (int)color;
    else if (!is_default && !parse_range(node->key, FL_MAX_MASK_VALUE, &values))
        return fl_fail(r->err, FL_ERR_VALUE,
                       "'%s' is not a value from 0 to %d, a range such as 1-150, a color such as "
                       "\"128,0,0\", `colors` or `default`",
                       node->key, FL_MAX_MASK_VALUE);
    bool counts_up = labels.last > labels.first;
    if (counts_up && labels.last - labels.first != values.last - values.first)
        return fl_fail(r->err, FL_ERR_VALUE, "the labels %s are not as many as the values of '%s'",
                       node->text, node->key);
    if (is_default) {
        r->table->has_default = true;
        r->table->default_label = (uint16_t)labels.first;
        return FL_OK;
    }
    for (int i = 0; i <= values.last - values.first; i++)
        FL_TRY(add_entry(r, values.first + i, labels.first + (counts_up ? i : 0), true));
    return FL_OK;
}

static fl_status read_map(table_reader *r, const fl_node *map, fl_bytes file)
{
    for (const fl_node *node = map->first; node; node = node->next) {
        bool is_colors = strcmp(node->key, "colors") == 0;
        if ((is_colors || strcmp(node->key, "default") == 0) &&
            fl_node_find(map, node->key) != node)
            return fl_fail_at(r->err, node->key_place, "'%s' is given twice", node->key);
        FL_TRY(is_colors ? read_listed_colors(r, node, file)
                         : add_place(r, read_entry(r, node), node->key_place));
    }
    return FL_OK;
}

/* Sorting the entries into a table */

static int compare_entries(const void *left, const void *right)
{
    const written_entry *a = left, *b = right;
    int order = (int)a->entry.value - (int)b->entry.value;
    order = order ? order : b->amends - a->amends;
    return order ? order : a->entry.label - b->entry.label;
}

static fl_status make_table(table_reader *r, fl_arena *arena)
{
    written_entry *written = (written_entry *)r->entries.data;
    size_t count = r->entries.size / sizeof *written;
    if (count == 0)
        return fl_fail(r->err, FL_ERR_VALUE, "the table lists no value and no color");
    qsort(written, count, sizeof *written, compare_entries);
    if ((written[0].entry.value ^ written[count - 1].entry.value) & FL_MASK_COLOR)
        return fl_fail(r->err, FL_ERR_VALUE,
                       "the table has both stored values and colors; write a grey as a color "
                       "too, such as \"0,0,0\"");
    fl_mask_entry *entries = fl_arena_alloc(arena, count * sizeof *entries);
    if (!(r->table->at = entries))
        return fl_fail_memory(r->err);
    r->table->largest_label = r->table->default_label;
    for (const written_entry *next = written, *kept = NULL; next < written + count; next++) {
        if (!kept || kept->entry.value != next->entry.value) {
            kept = next;
            entries[r->table->count++] = kept->entry;
            r->table->largest_label = FL_MAX(r->table->largest_label, kept->entry.label);
        } else if (kept->amends == next->amends && kept->entry.label != next->entry.label) {
            return fl_fail(r->err, FL_ERR_VALUE, "%s has two labels, %d and %d",
                           fl_mask_value_describe(kept->entry.value).text, kept->entry.label,
                           next->entry.label);
        }
    }
    return FL_OK;
}

const fl_node *fl_mask_table_path(const fl_node *value)
{
    const fl_node *colors = value->kind == FL_NODE_MAP ? fl_node_find(value, "colors") : value;
    return colors && colors->kind == FL_NODE_SCALAR ? colors : NULL;
}

fl_status fl_mask_table_read(const fl_node *value, fl_bytes file, fl_arena *arena,
                             fl_mask_table *table, fl_error *err)
{
    *table = (fl_mask_table){0};
    table_reader r = {.table = table, .err = err};
    fl_status status =
        (value->kind == FL_NODE_MAP ? read_map : read_listed_colors)(&r, value, file);
    if (status == FL_OK)
        status = add_place(&r, make_table(&r, arena), value->place);
    fl_buffer_free(&r.entries);
    return status;
}
