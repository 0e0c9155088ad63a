#include "clients/cli/reports/object_report.h"

#include <inttypes.h>

#include "clients/cli/terminal/terminal.h"

enum { CLASSES_SHOWN = 100 };

/* The result lasts until the next call with that arena. */
static fl_status read_annotation(const fl_dataset *dataset, int64_t index, fl_arena *arena,
                                 fl_annotation *annotation, fl_error *err)
{
    const fl_annotations *all = fl_dataset_annotations(dataset);
    fl_arena_reset(arena);
    FL_TRY(fl_dataset_verify(dataset, index, err));
    return fl_annotation_decode(fl_dataset_value(dataset, all->column, index), &all->format, false,
                                arena, annotation, err);
}

typedef struct {
    int64_t objects, images;
    int64_t next_image; /* the lowest index that `images` does not count yet */
} class_count;

static void print_classes(fl_texts classes, const class_count *counts, int most)
{
    int used = 0;
    for (int label = 0; label < classes.count; label++) {
        if (counts[label].objects == 0 || ++used > most)
            continue;
        if (used == 1)
            fl_print("  %6s %9s %9s  class", "label", "objects", "images");
        fl_print("  %6d %9" PRId64 " %9" PRId64 "  %s", label, counts[label].objects,
                 counts[label].images, classes.at[label]);
    }
    if (used > most)
        fl_print("  and %d more, which --files lists", used - most);
    if (used < classes.count)
        fl_print("  classes without objects: %d", classes.count - used);
}

static fl_status count_objects(const fl_dataset *dataset, bool is_whole, class_count *counts,
                               fl_arena *arena, fl_error *err)
{
    int64_t objects = 0, empty_images = 0;
    for (int64_t i = 0; i < fl_dataset_size(dataset); i++) {
        fl_annotation annotation;
        FL_TRY(read_annotation(dataset, i, arena, &annotation, err));
        objects += annotation.count;
        empty_images += annotation.count == 0;
        for (int k = 0; k < annotation.count; k++) {
            class_count *count = &counts[annotation.objects[k].label];
            count->objects++;
            count->images += i >= count->next_image;
            count->next_image = i + 1;
        }
    }
    const fl_annotation_format *format = &fl_dataset_annotations(dataset)->format;
    fl_print("  %" PRId64 " objects%s%s; images without any: %" PRId64, objects,
             format->has_masks ? ", with masks" : "",
             format->keypoint_count > 0 ? ", with keypoints" : "", empty_images);
    print_classes(fl_dataset_classes(dataset), counts, is_whole ? INT_MAX : CLASSES_SHOWN);
    return FL_OK;
}

fl_status fl_object_report_counts(const fl_dataset *dataset, bool is_whole, fl_error *err)
{
    if (!fl_dataset_annotations(dataset))
        return FL_OK;
    fl_arena kept = {0}, scratch = {0};
    class_count *counts = fl_arena_alloc(&kept, fl_dataset_classes(dataset).count * sizeof *counts);
    fl_status status =
        counts ? count_objects(dataset, is_whole, counts, &scratch, err) : fl_fail_memory(err);
    fl_arena_free(&kept);
    fl_arena_free(&scratch);
    return status;
}

static void print_problems(fl_problem_kind kind, const fl_problems *problems)
{
    if (problems->count > 0)
        fl_print("%s: %" PRId64, fl_problem_text(kind), problems->count);
    for (int i = 0; i < problems->examples.count; i++)
        fl_print("  %s", problems->examples.at[i]);
    if (problems->count > problems->examples.count)
        fl_print("  and %" PRId64 " more", problems->count - problems->examples.count);
}

static fl_status print_overhangs(const fl_dataset *dataset, const fl_size *sizes, fl_arena *arena,
                                 fl_error *err)
{
    for (int64_t i = 0, count = 0; i < fl_dataset_size(dataset); i++) {
        fl_annotation annotation;
        FL_TRY(read_annotation(dataset, i, arena, &annotation, err));
        if (annotation.is_in_shares || annotation.size.width > 0 || sizes[i].width == 0)
            continue;
        for (int k = 0; k < annotation.count; k++) {
            char path[PATH_MAX];
            fl_box box = annotation.objects[k].box;
            if (box.x2 <= sizes[i].width + FL_BOX_SLACK && box.y2 <= sizes[i].height + FL_BOX_SLACK)
                continue;
            if (count++ == 0)
                fl_print("boxes that overhang an image whose size the annotations do not give:");
            fl_print(
                "  %s, object %d: the box from (%g, %g) to (%g, %g) overhangs the image, which "
                "ends at (%d, %d)",
                fl_dataset_path(dataset, i, path, sizeof path), k, box.x1, box.y1, box.x2, box.y2,
                sizes[i].width, sizes[i].height);
        }
    }
    return FL_OK;
}

fl_status fl_object_report_problems(const fl_dataset *dataset, const fl_size *sizes, fl_error *err)
{
    const fl_annotations *all = fl_dataset_annotations(dataset);
    if (!all)
        return FL_OK;
    for (fl_problem_kind kind = 0; kind < FL_PROBLEM_KIND_COUNT; kind++)
        print_problems(kind, &all->problems[kind]);
    fl_arena arena = {0};
    fl_status status = print_overhangs(dataset, sizes, &arena, err);
    fl_arena_free(&arena);
    return status;
}
