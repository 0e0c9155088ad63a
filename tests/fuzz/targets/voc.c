/* A Pascal VOC file is refused, or every object has a name and a finite box. */
#include "fuzzing.h"
#include "pipeline/dataset/layouts/annotations/voc/voc_xml.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_arena arena = {0};
    fl_voc_file file;
    fl_error err;
    if (fl_voc_parse((fl_bytes){data, length}, &arena, &file, &err) != FL_OK) {
        require_refusal(err, FL_ERR_VALUE);
        file = (fl_voc_file){0};
    }
    require((file.size.width > 0) == (file.size.height > 0));
    for (int i = 0; i < file.count; i++) {
        const fl_voc_object *object = &file.objects[i];
        fl_box box = object->box;
        require(object->name && *object->name && object->line > 0);
        require(isfinite(box.x1) && isfinite(box.y1) && isfinite(box.x2) && isfinite(box.y2));
    }
    fl_arena_free(&arena);
    return 0;
}
