#include "pipeline/dataset/layouts/annotations/yolo/yolo_config.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/flip_order.h"
#include "pipeline/dataset/layouts/annotations/label_text.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/compare.h"
#include "pipeline/support/text.h"
#include "pipeline/yaml/node.h"
#include "stages/objects/annotation.h"

const char *const fl_yolo_subset_names[] = {
    [FL_YOLO_TRAIN] = "train", [FL_YOLO_VAL] = "val", [FL_YOLO_TEST] = "test", NULL};

/* By subset. The first key that a file has counts. */
static const char *const subset_keys[][4] = {{"train"}, {"val", "validation", "valid"}, {"test"}};

static fl_status copy_path(const char *text, fl_arena *arena, const char **path, fl_error *err)
{
    char *copy = fl_arena_text(arena, text, strlen(text));
    if (!copy)
        return fl_fail_memory(err);
    fl_name_use_slashes(copy);
    *path = copy;
    return FL_OK;
}

/* Gives the configuration `count` classes, numbered from 0, whose names the caller sets. */
static fl_status make_classes(fl_yolo_config *config, int64_t count, fl_arena *arena,
                              const char ***names, int64_t **ids, fl_error *err)
{
    if (count < 1 || count > FL_MAX_YOLO_CLASSES)
        return fl_fail(err, FL_ERR_VALUE, "it names %lld classes, but there must be from 1 to %d",
                       (long long)count, FL_MAX_YOLO_CLASSES);
    if (config->stated_class_count > 0 && config->stated_class_count != count)
        return fl_fail(err, FL_ERR_VALUE, "it names %lld classes, but `%s` is %d", (long long)count,
                       config->names_file ? "classes" : "nc", config->stated_class_count);
    *names = fl_arena_alloc(arena, count * sizeof **names);
    *ids = fl_arena_alloc(arena, count * sizeof **ids);
    if (!*names || !*ids)
        return fl_fail_memory(err);
    for (int64_t i = 0; i < count; i++)
        (*ids)[i] = i;
    config->names = (fl_texts){(int)count, *names};
    config->ids = *ids;
    return FL_OK;
}

/* data.yaml */

typedef struct {
    const fl_node *root;
    fl_arena *arena;
    fl_yolo_config *config;
    fl_error *err;
} yaml_reader;

/* Gives NULL for a key that is absent or has no value. */
static fl_status find_key(const yaml_reader *r, const char *key, const fl_node **found)
{
    const fl_node *first = fl_node_find(r->root, key);
    for (const fl_node *later = first ? first->next : NULL; later; later = later->next)
        if (strcmp(later->key, key) == 0)
            return fl_fail_at(r->err, later->key_place, "`%s` is on line %d too; remove one", key,
                              first->key_place.line);
    bool is_blank =
        !first || (first->kind == FL_NODE_SCALAR ? *first->text == '\0' : first->count == 0);
    *found = is_blank ? NULL : first;
    return FL_OK;
}

static fl_status read_int(const yaml_reader *r, const fl_node *node, const char *what, int least,
                          int most, int *value)
{
    int64_t number;
    if (node->kind != FL_NODE_SCALAR || !fl_text_to_count(node->text, &number) || number < least ||
        number > most)
        return fl_fail_at(r->err, node->place, "%s must be a whole number from %d to %d, not %.40s",
                          what, least, most, fl_node_describe(node));
    *value = (int)number;
    return FL_OK;
}

static fl_status read_path(const yaml_reader *r, const fl_node *node, const char *key,
                           const char **path)
{
    if (node->kind != FL_NODE_SCALAR || !*node->text)
        return fl_fail_at(r->err, node->place, "`%s` must give a path here", key);
    return copy_path(node->text, r->arena, path, r->err);
}

static fl_status read_subset(const yaml_reader *r, int subset)
{
    const fl_node *node = NULL;
    for (const char *const *key = subset_keys[subset]; *key && !node; key++)
        FL_TRY(find_key(r, *key, &node));
    if (!node)
        return FL_OK;
    bool is_list = node->kind == FL_NODE_LIST;
    int count = is_list ? node->count : 1;
    const char **paths = fl_arena_alloc(r->arena, count * sizeof *paths);
    if (!paths)
        return fl_fail_memory(r->err);
    const fl_node *item = is_list ? node->first : node;
    for (int i = 0; i < count; i++, item = item->next)
        FL_TRY(read_path(r, item, node->key, &paths[i]));
    r->config->subsets[subset] = (fl_texts){count, paths};
    return FL_OK;
}

typedef struct {
    int64_t id;
    const fl_node *name;
} numbered_name;

static int compare_ids(const void *left, const void *right)
{
    const numbered_name *a = left, *b = right;
    return a->id != b->id ? FL_COMPARE(a->id, b->id) : a->name->place.line - b->name->place.line;
}

static fl_status read_names(const yaml_reader *r, const fl_node *node)
{
    if (node->kind == FL_NODE_SCALAR)
        return fl_fail_at(r->err, node->place,
                          "`names` must be a list such as [cat, dog], or a map such as {0: cat}");
    const char **names;
    int64_t *ids;
    if (make_classes(r->config, node->count, r->arena, &names, &ids, r->err) != FL_OK)
        return fl_error_at(r->err, node->key_place);
    numbered_name *sorted = fl_arena_alloc(r->arena, node->count * sizeof *sorted);
    if (!sorted)
        return fl_fail_memory(r->err);
    int count = 0;
    for (const fl_node *name = node->first; name; name = name->next, count++) {
        sorted[count] = (numbered_name){count, name};
        if (name->key && !fl_text_to_count(name->key, &sorted[count].id))
            return fl_fail_at(r->err, name->key_place,
                              "a key of `names` must be a class's number, not '%.40s'", name->key);
        if (name->kind != FL_NODE_SCALAR)
            return fl_fail_at(r->err, name->place,
                              "a class's name must be text, not %s; put it in quotes",
                              fl_node_describe(name));
    }
    qsort(sorted, count, sizeof *sorted, compare_ids);
    for (int i = 0; i < count; i++) {
        if (i > 0 && sorted[i].id == sorted[i - 1].id)
            return fl_fail_at(r->err, sorted[i].name->key_place, "the class %lld has two names",
                              (long long)sorted[i].id);
        ids[i] = sorted[i].id;
        names[i] = sorted[i].name->text;
    }
    return FL_OK;
}

static fl_status read_classes(const yaml_reader *r)
{
    fl_yolo_config *config = r->config;
    const fl_node *count, *node;
    FL_TRY(find_key(r, "nc", &count));
    FL_TRY(find_key(r, "names", &node));
    if (count)
        FL_TRY(read_int(r, count, "`nc`", 1, FL_MAX_YOLO_CLASSES, &config->stated_class_count));
    if (node)
        return read_names(r, node);
    if (!count)
        return fl_fail_at(r->err, r->root->place, "it lacks `names`, which lists the classes");
    const char **names;
    FL_TRY(make_classes(config, config->stated_class_count, r->arena, &names, &(int64_t *){0},
                        r->err));
    for (int i = 0; i < config->names.count; i++)
        if (!(names[i] = fl_text_format(r->arena, "class_%d", i)))
            return fl_fail_memory(r->err);
    return FL_OK;
}

static fl_status read_flip_order(const yaml_reader *r, const fl_node *node)
{
    int count = r->config->keypoint_count, *order = fl_arena_alloc(r->arena, count * sizeof *order);
    if (!order)
        return fl_fail_memory(r->err);
    if (node->kind != FL_NODE_LIST || node->count != count)
        return fl_fail_at(r->err, node->place,
                          "`flip_idx` must be a list with a number for each of the %d keypoints",
                          count);
    const fl_node *item = node->first;
    for (int i = 0; i < count; i++, item = item->next)
        FL_TRY(read_int(r, item, "an item of `flip_idx`", 0, count - 1, &order[i]));
    if (fl_flip_order_check((fl_ints){count, order}, count, r->err) != FL_OK) {
        fl_error_context(r->err, "`flip_idx`");
        return fl_error_at(r->err, node->place);
    }
    r->config->flip_order = order;
    return FL_OK;
}

static fl_status read_pose(const yaml_reader *r)
{
    const fl_node *shape, *flip;
    FL_TRY(find_key(r, "kpt_shape", &shape));
    FL_TRY(find_key(r, "flip_idx", &flip));
    if (!shape && flip)
        return fl_fail_at(r->err, flip->key_place, "`flip_idx` needs `kpt_shape`, such as [17, 3]");
    if (!shape)
        return FL_OK;
    if (shape->kind != FL_NODE_LIST || shape->count != 2)
        return fl_fail_at(r->err, shape->place, "`kpt_shape` must be a pair, such as [17, 3]");
    FL_TRY(read_int(r, shape->first, "the number of keypoints", 1, FL_MAX_KEYPOINTS,
                    &r->config->keypoint_count));
    FL_TRY(read_int(r, shape->last, "the number of a keypoint's values", 2, 3,
                    &r->config->keypoint_width));
    return flip ? read_flip_order(r, flip) : FL_OK;
}

fl_status fl_yolo_config_parse_yaml(fl_bytes text, const char *name, fl_arena *arena,
                                    fl_yolo_config *config, fl_error *err)
{
    *config = (fl_yolo_config){0};
    fl_origin origin = {.name = name, .has_lines = true};
    fl_node *root;
    FL_TRY(fl_node_parse(text.size > 0 ? text : (fl_bytes){(const uint8_t *)"", 0}, &origin, arena,
                         &root, err));
    if (root->kind != FL_NODE_MAP)
        return fl_fail_at(err, root->place, "it lacks the keys `train` and `names`");
    yaml_reader r = {root, arena, config, err};
    const fl_node *path;
    FL_TRY(find_key(&r, "path", &path));
    if (path)
        FL_TRY(read_path(&r, path, "path", &config->path));
    for (int subset = 0; subset < FL_YOLO_SUBSET_COUNT; subset++)
        FL_TRY(read_subset(&r, subset));
    FL_TRY(read_classes(&r));
    return read_pose(&r);
}

/* obj.data and obj.names */

static fl_status take_setting(fl_yolo_config *config, const char *key, const char *value,
                              fl_arena *arena, fl_error *err)
{
    if (strcmp(key, "names") == 0)
        return copy_path(value, arena, &config->names_file, err);
    if (strcmp(key, "classes") == 0) {
        int64_t count;
        if (!fl_text_to_count(value, &count) || count > FL_MAX_YOLO_CLASSES)
            return fl_fail(err, FL_ERR_VALUE, "`classes` must be a number up to %d, not '%.40s'",
                           FL_MAX_YOLO_CLASSES, value);
        config->stated_class_count = (int)count;
    }
    for (int subset = 0; subset < FL_YOLO_SUBSET_COUNT; subset++) {
        if (fl_text_find(key, subset_keys[subset]) < 0)
            continue;
        const char **path = fl_arena_alloc(arena, sizeof *path);
        config->subsets[subset] = (fl_texts){1, path};
        return path ? copy_path(value, arena, path, err) : fl_fail_memory(err);
    }
    return FL_OK;
}

fl_status fl_yolo_config_parse_darknet(fl_bytes text, fl_arena *arena, fl_yolo_config *config,
                                       fl_error *err)
{
    *config = (fl_yolo_config){0};
    fl_lines lines;
    FL_TRY(fl_lines_start(&lines, text, arena, err));
    for (char *line; (line = fl_lines_next(&lines));) {
        char *equals = strchr(line, '=');
        if (!*line || strchr("#;", *line))
            continue;
        if (!equals)
            return fl_fail(err, FL_ERR_VALUE, "line %d is not of the form KEY = VALUE",
                           lines.number);
        *equals = '\0';
        const char *value = fl_text_trim(equals + 1);
        if (*value && take_setting(config, fl_text_trim(line), value, arena, err) != FL_OK)
            return fl_error_context(err, "line %d", lines.number);
    }
    if (!config->names_file)
        return fl_fail(err, FL_ERR_VALUE, "it lacks `names`, the file that lists the classes");
    return FL_OK;
}

fl_status fl_yolo_config_parse_names(fl_bytes text, fl_arena *arena, fl_yolo_config *config,
                                     fl_error *err)
{
    fl_lines lines;
    int count = 0;
    FL_TRY(fl_lines_start(&lines, text, arena, err));
    for (const char *line; (line = fl_lines_next(&lines));)
        if (*line && ++count != lines.number)
            return fl_fail(err, FL_ERR_VALUE,
                           "line %d is blank, so the later classes' numbers are in doubt; remove "
                           "it, or write a name there",
                           count);
    const char **names;
    FL_TRY(make_classes(config, count, arena, &names, &(int64_t *){0}, err));
    FL_TRY(fl_lines_start(&lines, text, arena, err));
    for (int i = 0; i < count; i++)
        names[i] = fl_lines_next(&lines);
    return FL_OK;
}
