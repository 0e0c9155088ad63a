/* Opens the dataset of a recipe, and prints its annotations as they are in the listing.
 *
 *     annotation_probe RECIPE
 *
 * The output is JSON, in which real numbers keep all their digits. The log goes to stderr. */
#include <jansson.h>
#include <stdio.h>

#include "pipeline/dataset/dataset.h"
#include "pipeline/recipe/recipe.h"
#include "stages/fields/text_list.h"

static void print_line(void *context, const char *text)
{
    (void)context;
    fprintf(stderr, "%s\n", text);
}

static void print_warning(void *context, const char *text)
{
    (void)context;
    fprintf(stderr, "warning: %s\n", text);
}

static json_t *describe_texts(fl_texts texts)
{
    json_t *list = json_array();
    for (int i = 0; i < texts.count; i++)
        json_array_append_new(list, json_string(texts.at[i]));
    return list;
}

static json_t *describe_object(const fl_annotated_object *object, int keypoint_count)
{
    json_t *polygons = json_array(), *runs = json_array(), *points = json_array();
    for (int i = 0; i < object->polygon_count; i++) {
        json_t *numbers = json_array();
        for (int k = 0; k < object->polygons[i].count; k++) {
            json_array_append_new(numbers, json_real(object->polygons[i].vertices[k].x));
            json_array_append_new(numbers, json_real(object->polygons[i].vertices[k].y));
        }
        json_array_append_new(polygons, numbers);
    }
    for (int i = 0; i < object->run_count; i++)
        json_array_append_new(runs, json_integer(object->runs[i]));
    for (int i = 0; i < keypoint_count; i++) {
        fl_keypoint point = object->keypoints ? object->keypoints[i] : (fl_keypoint){0};
        json_array_append_new(points, json_real(point.x));
        json_array_append_new(points, json_real(point.y));
        json_array_append_new(points, json_integer(point.visibility));
    }
    fl_box box = object->box;
    return json_pack("{sI s[ffff] sb so so so}", "label", (json_int_t)object->label, "box", box.x1,
                     box.y1, box.x2, box.y2, "is_crowd", object->is_crowd, "polygons", polygons,
                     "runs", runs, "keypoints", points);
}

static fl_status describe_image(const fl_dataset *dataset, int64_t index, json_t *images,
                                fl_error *err)
{
    const fl_annotations *all = fl_dataset_annotations(dataset);
    fl_annotation own = {0};
    fl_arena arena = {0};
    fl_status status = !all ? FL_OK
                            : fl_annotation_decode(fl_dataset_value(dataset, all->column, index),
                                                   &all->format, true, &arena, &own, err);
    json_t *objects = json_array();
    for (int i = 0; i < own.count; i++)
        json_array_append_new(objects,
                              describe_object(&own.objects[i], all->format.keypoint_count));
    json_t *id = own.text_id.data ? json_stringn((const char *)own.text_id.data, own.text_id.size)
                                  : json_integer(own.image_id);
    char path[PATH_MAX];
    json_array_append_new(images,
                          json_pack("{ss so s[ii] so}", "path",
                                    fl_dataset_path(dataset, index, path, sizeof path), "id", id,
                                    "size", own.size.height, own.size.width, "objects", objects));
    int column = fl_listing_find_inline(fl_dataset_listing(dataset), "caption");
    fl_bytes cell = column < 0 ? (fl_bytes){0} : fl_dataset_value(dataset, column, index);
    if (fl_text_list_count(cell) >= 0)
        json_object_set_new(json_array_get(images, index), "captions",
                            json_loads((const char *)fl_text_list_unmark(cell).data, 0, NULL));
    fl_arena_free(&arena);
    return status;
}

static fl_status print_dataset(const fl_dataset *dataset, fl_error *err)
{
    static const fl_annotations none;
    const fl_annotations *all =
        fl_dataset_annotations(dataset) ? fl_dataset_annotations(dataset) : &none;
    json_t *images = json_array(), *order = json_array(), *problems = json_array();
    fl_status status = FL_OK;
    for (int64_t i = 0; i < fl_dataset_size(dataset) && status == FL_OK; i++)
        status = describe_image(dataset, i, images, err);
    for (int i = 0; all->format.flip_order && i < all->format.keypoint_count; i++)
        json_array_append_new(order, json_integer(all->format.flip_order[i]));
    for (int kind = 0; kind < FL_PROBLEM_KIND_COUNT; kind++)
        json_array_append_new(problems, describe_texts(all->problems[kind].examples));
    json_t *whole = json_pack("{so so so so so sb sI sI}", "images", images, "classes",
                              describe_texts(fl_dataset_classes(dataset)), "class_ids",
                              describe_texts(all->class_ids), "flip_order", order, "problems",
                              problems, "has_masks", all->format.has_masks, "faults",
                              (json_int_t)fl_dataset_faults(dataset), "fingerprint",
                              (json_int_t)fl_dataset_fingerprint(dataset));
    json_dumpf(whole, stdout, 0);
    json_decref(whole);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    fl_recipe *recipe = NULL;
    fl_dataset *dataset = NULL;
    fl_error err;
    fl_log log = {.line = print_line, .warning = print_warning};
    fl_status status = fl_recipe_load(&(fl_recipe_spec){.recipe = argv[1]}, &recipe, &err);
    if (status == FL_OK)
        status = fl_dataset_open(&recipe->source, &log, &dataset, &err);
    if (status == FL_OK)
        status = print_dataset(dataset, &err);
    if (status != FL_OK)
        print_line(NULL, err.message);
    fl_dataset_destroy(&dataset);
    fl_recipe_destroy(&recipe);
    return status != FL_OK;
}
