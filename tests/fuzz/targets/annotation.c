/* Any bytes are refused as a stored annotation, or decode to what its header promises and survive
 * being stored again. The input's first byte picks the format. */
#include "stages/objects/annotation.h"
#include "fuzzing.h"

static void check_object(const fl_annotated_object *object, const fl_annotation_format *format,
                         fl_size size)
{
    require(object->label >= 0 && object->label < format->class_count);
    require(fl_box_has_coordinates(object->box));
    for (const fl_polygon *p = object->polygons; p && p < object->polygons + object->polygon_count;
         p++)
        for (int i = 0; i < p->count; i++)
            require(fl_is_coordinate(p->vertices[i].x) && fl_is_coordinate(p->vertices[i].y));
    for (int i = 0; object->keypoints && i < format->keypoint_count; i++)
        require(fl_is_coordinate(object->keypoints[i].x) &&
                object->keypoints[i].visibility <= FL_POINT_VISIBLE);
    int64_t pixels = 0;
    for (int i = 0; i < object->run_count; i++)
        pixels += object->runs[i];
    require(object->run_count == 0 || pixels == (int64_t)size.width * size.height);
}

static void store_again(const fl_annotation *first, const fl_annotation_format *format,
                        fl_arena *arena)
{
    fl_buffer once = {0}, twice = {0};
    fl_annotation second;
    fl_error err;
    require_ok(fl_annotation_encode(first, format, &once, &err));
    require_ok(fl_annotation_decode(fl_buffer_bytes(&once), format, true, arena, &second, &err));
    require_ok(fl_annotation_encode(&second, format, &twice, &err));
    require(second.count == first->count && once.size == twice.size);
    for (int i = 0; i < first->count; i++) {
        fl_box a = first->objects[i].box, b = second.objects[i].box;
        require(a.x1 == b.x1 && a.y1 == b.y1 && a.x2 == b.x2 && a.y2 == b.y2);
    }
    fl_buffer_free(&once);
    fl_buffer_free(&twice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_bytes input = {data, length};
    int flags = take_byte(&input);
    fl_annotation_format format = {.has_masks = flags & 1,
                                   .has_text_ids = flags & 2,
                                   .keypoint_count = flags >> 2 & 3,
                                   .class_count = 200};
    fl_arena arena = {0};
    fl_annotation annotation;
    fl_error err;
    fl_size size = fl_annotation_size(input);
    if (fl_annotation_decode(input, &format, !(flags & 16), &arena, &annotation, &err) == FL_OK) {
        require(size.width == annotation.size.width && size.height == annotation.size.height);
        for (int i = 0; i < annotation.count; i++)
            check_object(&annotation.objects[i], &format, size);
        store_again(&annotation, &format, &arena);
    } else {
        require_refusal(err, FL_ERR_MISMATCH);
    }
    fl_arena_free(&arena);
    return 0;
}
