/* A class file is refused, or gives classes that their ids find. The input's first byte picks
 * source.class_columns. */
#include "pipeline/dataset/layouts/class_file.h"
#include "datasets.h"
#include "pipeline/dataset/layouts/classes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static const char *const headings[] = {"id", "name"}, *const numbers[] = {"2", "1", "2"};
    static const fl_texts columns[] = {{0},          {2, headings},    {1, headings + 1},
                                       {2, numbers}, {2, numbers + 1}, {1, numbers}};
    fl_bytes text = {data, length};
    fl_source_opts opts = {.class_file = "classes.txt",
                           .class_columns = columns[take_byte(&text) % FL_COUNT(columns)]};
    write_bytes(opts.class_file, text);
    fl_arena arena = {0};
    fl_classes classes = {0};
    fl_error err;
    if (fl_class_file_read(opts.class_file, &opts, &arena, &err) == FL_OK) {
        require(opts.classes.count > 0);
        fl_class_file_warn(&opts, &(fl_log){0});
        require_ok(fl_classes_start_source(&classes, &opts, &err));
        for (int i = 0; i < opts.class_ids.count; i++) {
            int64_t label; /* an id that is also another class's name is refused */
            if (fl_classes_find(&classes, opts.class_ids.at[i], &label, &err) == FL_OK)
                require(label == i);
        }
    }
    fl_classes_free(&classes);
    fl_arena_free(&arena);
    return 0;
}
