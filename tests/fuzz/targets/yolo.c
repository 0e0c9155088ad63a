/* YOLO's files are each refused, or give what their headers promise. The input's first byte picks
 * the parser. A configuration may name any folder, so it is not made into a dataset. */
#include <string.h>

#include "fuzzing.h"
#include "pipeline/dataset/layouts/annotations/label_files.h"
#include "pipeline/dataset/layouts/annotations/yolo/yolo_rows.h"

static void check_config(const fl_yolo_config *config, fl_arena *arena)
{
    require(config->names.count > 0);
    for (int i = 0; i < config->names.count; i++)
        require(config->names.at[i] && config->ids[i] > (i > 0 ? config->ids[i - 1] : -1));
    for (int i = 0; config->flip_order && i < config->keypoint_count; i++)
        require(config->flip_order[config->flip_order[i]] == i);
    fl_texts paths = config->subsets[FL_YOLO_TRAIN];
    for (int i = 0; config->path && i < paths.count; i++) {
        const char *path;
        fl_error err;
        if (fl_path_follow(config->path, paths.at[i], arena, &path, &err) == FL_OK)
            require(strlen(path) < PATH_MAX);
    }
}

static fl_status read_config(bool is_yaml, fl_bytes text, fl_arena *arena, fl_error *err)
{
    fl_yolo_config config;
    if (is_yaml) {
        FL_TRY(fl_yolo_config_parse_yaml(text, "data.yaml", arena, &config, err));
    } else {
        FL_TRY(fl_yolo_config_parse_darknet(take_part(&text, "\f", 1), arena, &config, err));
        FL_TRY(fl_yolo_config_parse_names(text, arena, &config, err));
    }
    check_config(&config, arena);
    return FL_OK;
}

static fl_status read_rows(int flags, fl_bytes text, fl_arena *arena, fl_error *err)
{
    static const char *const names[] = {"a", "b", "c"};
    static const int64_t ids[] = {0, 1, 5};
    fl_yolo_config config = {.names = {3, names},
                             .ids = ids,
                             .keypoint_count = flags & 4 ? 2 : 0,
                             .keypoint_width = flags & 8 ? 2 : 3};
    fl_yolo_rows rows;
    FL_TRY(fl_yolo_rows_parse(text, &config, arena, &rows, err));
    for (int i = 0; i < rows.count; i++) {
        const fl_annotated_object *object = &rows.objects[i];
        require(object->label >= 0 && object->label < 3 && fl_box_has_coordinates(object->box));
        require(object->polygon_count == rows.objects->polygon_count);
        require(!object->keypoints == !config.keypoint_count);
        require(rows.lines[i] > (i > 0 ? rows.lines[i - 1] : 0));
    }
    return FL_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_bytes input = {data, length};
    int flags = take_byte(&input);
    fl_arena arena = {0};
    fl_error err;
    if ((flags & 2 ? read_rows(flags, input, &arena, &err)
                   : read_config(flags & 1, input, &arena, &err)) != FL_OK)
        require_refusal(err, FL_ERR_VALUE);
    fl_arena_free(&arena);
    return 0;
}
