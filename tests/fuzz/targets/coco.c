/* A COCO file is refused, or gives annotations that decode. The input's first byte picks the
 * options. */
#include "datasets.h"

static void decode_all(const fl_dataset *dataset)
{
    const fl_annotations *all = fl_dataset_annotations(dataset);
    int64_t objects = 0;
    for (int64_t i = 0; all && i < fl_dataset_size(dataset); i++) {
        fl_arena arena = {0};
        fl_annotation annotation;
        fl_error err;
        require_ok(fl_annotation_decode(fl_dataset_value(dataset, all->column, i), &all->format,
                                        true, &arena, &annotation, &err));
        for (int k = 0; k < annotation.count; k++)
            require(annotation.objects[k].label < fl_dataset_classes(dataset).count);
        objects += annotation.count;
        fl_arena_free(&arena);
    }
    require(!all || objects == all->object_count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static const char *const classes[] = {"b", "a"};
    static const fl_field_opts field = {.name = "key", .from = "meta.key"};
    fl_bytes input = {data, length};
    int flags = take_byte(&input);
    fl_source_opts opts = {.path = "instances_val.json",
                           .format = flags & 1 ? FL_SOURCE_AUTO : FL_SOURCE_COCO,
                           .root = flags & 2 ? NULL : ".",
                           .keep_crowds = flags & 4,
                           .keep_class_ids = flags & 8,
                           .classes = {flags & 16 ? 2 : 0, classes},
                           .drop_empty = flags & 32,
                           .object_order = flags & 32 ? FL_OBJECTS_LARGEST_FIRST : 0,
                           .min_keypoints = flags >> 6 & 1,
                           .field_count = flags >> 7,
                           .fields = &field};
    write_bytes(opts.path, input);
    fl_dataset *dataset = open_checked(&opts);
    if (dataset)
        decode_all(dataset);
    fl_dataset_destroy(&dataset);
    return 0;
}
