/* A label list is refused or has usable labels, and means the same when it is saved on Windows.
 * The input's first three bytes pick the options. */
#include <string.h>

#include "datasets.h"
#include "pipeline/dataset/layouts/layouts.h"
#include "pipeline/support/text.h"

static fl_source_opts opts_for(int first, int second, int third)
{
    static const char *const delimiters[] = {NULL, "comma", "space", "|"};
    static const char *const headings[] = {"image", "label"}, *const numbers[] = {"2", "1", "3"};
    static const char *const names[] = {"cat", "dog", "caf\xc3\xa9"}, *const digits[] = {"1", "0"};
    static const fl_texts columns[] = {{0}, {1, headings}, {2, headings}, {3, numbers}};
    static const fl_texts classes[] = {{0}, {0}, {3, names}, {2, digits}};
    static const char *const separators[] = {NULL, "|", "space", "comma"};
    static const char *const blanks[] = {NULL, "0", "-100", "cat"};
    static const fl_field_opts fields[] = {{"a", "text"}, {"b", "3"}, {"c", "1"}};
    static const char *const folds[] = {"0", "caf\xc3\xa9"};
    static const fl_condition conditions[] = {{"fold", {1, folds}}, {"class", {1, folds + 1}}};
    bool selects = second >> 6 & 1;
    return (fl_source_opts){.path = "list.txt",
                            .conditions = conditions + (second >> 5 & 1),
                            .condition_count = selects && second >> 7 == 0,
                            .split = {.folds = selects && second >> 7 ? 2 : 0,
                                      .group = selects && second >> 7 ? "3" : NULL},
                            .delimiter = delimiters[first & 3],
                            .columns = columns[first >> 2 & 3],
                            .classes = classes[first >> 4 & 3],
                            .label_type = first >> 6,
                            .tag_separator = separators[third & 3],
                            .blank_label = blanks[third >> 2 & 3],
                            .label_from = (third >> 4) % (FL_FROM_NOWHERE + 1),
                            .skip_rows = second & 3,
                            .pattern = second & 4 ? "{id}.jpg" : NULL,
                            .field_count = second >> 4 & 1 ? 1 + (second >> 7) : 0,
                            .fields = fields + (second >> 5 & 1),
                            .mask_column = second & 8 ? "2" : NULL};
}

/* With a byte-order mark, and CR LF for each LF. */
static void save_as_on_windows(const char *path, fl_bytes text)
{
    fl_buffer file = {0};
    fl_error err;
    require_ok(fl_buffer_append(&file, "\xef\xbb\xbf", 3, &err));
    for (const uint8_t *at = text.data; at < text.data + text.size; at++) {
        if (*at == '\n')
            require_ok(fl_buffer_append(&file, "\r", 1, &err));
        require_ok(fl_buffer_append(&file, at, 1, &err));
    }
    write_bytes(path, fl_buffer_bytes(&file));
    fl_buffer_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_bytes text = {data, length};
    int first = take_byte(&text), second = take_byte(&text);
    fl_source_opts opts = opts_for(first, second, take_byte(&text));
    write_bytes(opts.path, text);
    fl_path_kind kind;
    if (fl_layouts_recognise(&opts, &kind, &(fl_error){0}) != FL_OK || kind != FL_PATH_TEXT)
        return 0;
    fl_dataset *dataset = open_checked(&opts);
    /* A declared cell keeps its line breaks as they are. */
    bool has_free_text = opts.field_count > 0 || opts.condition_count > 0 || opts.split.group;
    bool may_differ = has_free_text && memchr(text.data, '"', text.size);
    if (dataset && !may_differ && !memchr(text.data, '\r', text.size) &&
        fl_text_mark_length((const char *)text.data, text.size) == 0) {
        save_as_on_windows(opts.path, text);
        fl_dataset *twin = open_checked(&opts);
        require_same_dataset(dataset, twin);
        fl_dataset_destroy(&twin);
    }
    fl_dataset_destroy(&dataset);
    return 0;
}
