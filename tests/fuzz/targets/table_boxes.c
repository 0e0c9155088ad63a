/* JSON Lines with boxes are refused, or every sample has an annotation whose labels are classes.
 * The input's first byte picks the options. */
#include "datasets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static const char *const columns[] = {"objects.bbox", "labels"}, *const classes[] = {"b", "a"};
    fl_bytes input = {data, length};
    int flags = take_byte(&input);
    fl_source_opts opts = {.path = "rows.jsonl",
                           .format = FL_SOURCE_JSONL,
                           .box_format = FL_BOXES_XYWH + (flags & 3) % 3,
                           .box_coordinates = flags & 4 ? FL_BOXES_IN_SHARES : FL_BOXES_UNSTATED,
                           .box_columns = {(flags >> 3 & 3) % 3, columns},
                           .classes = {flags & 32 ? 2 : 0, classes},
                           .drop_empty = flags & 64};
    write_bytes(opts.path, input);
    fl_dataset *dataset = open_checked(&opts);
    for (int64_t i = 0; dataset && i < fl_dataset_size(dataset); i++) {
        const fl_annotations *all = fl_dataset_annotations(dataset);
        fl_arena arena = {0};
        fl_annotation annotation;
        fl_error err;
        require_ok(fl_annotation_decode(fl_dataset_value(dataset, all->column, i), &all->format,
                                        true, &arena, &annotation, &err));
        for (int k = 0; k < annotation.count; k++)
            require(annotation.objects[k].label < fl_dataset_classes(dataset).count);
        fl_arena_free(&arena);
    }
    fl_dataset_destroy(&dataset);
    return 0;
}
