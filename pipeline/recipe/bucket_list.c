#include "pipeline/recipe/bucket_list.h"

#include <math.h>
#include <stdlib.h>

#include "pipeline/recipe/section.h"
#include "pipeline/support/runs.h"
#include "stages/stage.h"

typedef struct {
    fl_ints area;
    int step, min_side, max_side;
} bucket_rule;

static const fl_option rule_options[] = {
    FL_OPT(bucket_rule, area, INTS, .required = true, .min = 1, .max = FL_MAX_SIDE * FL_MAX_SIDE,
           .max_count = 2, .help = "the most pixels in a bucket, such as [1024, 1024]"),
    FL_OPT(bucket_rule, step, INT, .def = "64", .min = 1, .max = FL_MAX_SIDE),
    FL_OPT(bucket_rule, min_side, INT, .def = "256", .min = 1, .max = FL_MAX_SIDE),
    FL_OPT(bucket_rule, max_side, INT, .def = "2048", .min = 1, .max = FL_MAX_SIDE),
    {0},
};

static const fl_option size_option = {
    .name = "a bucket", .type = FL_OPTION_SIZE, .min = 1, .max = FL_MAX_SIDE};

typedef struct {
    int count;
    fl_size *at; /* with room for FL_MAX_BUCKETS */
    fl_place place;
} bucket_list;

static fl_status add_bucket(bucket_list *list, fl_size size, fl_error *err)
{
    for (int i = 0; i < list->count; i++)
        if (fl_size_equal(list->at[i], size))
            return FL_OK;
    if (list->count == FL_MAX_BUCKETS)
        return fl_fail_at(err, list->place, "more than the limit of %d buckets", FL_MAX_BUCKETS);
    list->at[list->count++] = size;
    return FL_OK;
}

/* A lone number is refused, since [512, 768] could be one bucket or two squares. */
static fl_status add_listed(bucket_list *list, const fl_node *node, fl_arena *arena, fl_error *err)
{
    for (const fl_node *item = node->first; item; item = item->next) {
        if (item->kind != FL_NODE_LIST)
            return fl_fail_at(err, item->place,
                              "each bucket is [height, width], as in [[512, 768], [768, 512]]");
        fl_size size;
        FL_TRY(fl_option_read(&size_option, item, &size, arena, err));
        FL_TRY(add_bucket(list, size, err));
    }
    return FL_OK;
}

/* kohya's rule: for each width the greatest height within the area, their transposes, and the
 * largest square. */
static fl_status add_by_rule(bucket_list *list, const fl_node *node, fl_arena *arena, fl_error *err)
{
    bucket_rule rule = {0};
    FL_TRY(fl_section_read(&(fl_section){"buckets", rule_options}, node, &rule, arena, err));
    int64_t area = (int64_t)rule.area.at[0] * (rule.area.count > 1 ? rule.area.at[1] : 1);
    if (rule.min_side % rule.step != 0 || rule.max_side % rule.step != 0)
        return fl_fail_at(err, node->place,
                          "min_side and max_side, %d and %d, must be multiples of the step, %d",
                          rule.min_side, rule.max_side, rule.step);
    int square = (int)sqrt((double)area) / rule.step * rule.step;
    if (square < rule.min_side || square > rule.max_side)
        return fl_fail_at(err, node->place,
                          "an area of %lld pixels makes a square of %d, which is not between "
                          "min_side and max_side, %d and %d; change those, or write the area as in "
                          "[1024, 1024]",
                          (long long)area, square, rule.min_side, rule.max_side);
    FL_TRY(add_bucket(list, (fl_size){square, square}, err));
    for (int width = rule.min_side; width <= rule.max_side; width += rule.step) {
        int height = (int)FL_MIN(area / width / rule.step * rule.step, rule.max_side);
        if (height < rule.min_side)
            break;
        FL_TRY(add_bucket(list, (fl_size){height, width}, err));
        FL_TRY(add_bucket(list, (fl_size){width, height}, err));
    }
    return FL_OK;
}

static int compare_shapes(const void *first, const void *second)
{
    const fl_size *a = first, *b = second;
    int wider = a->width * b->height - b->width * a->height;
    return wider != 0 ? wider : a->width - b->width;
}

fl_status fl_bucket_list_read(const fl_node *node, fl_arena *arena, fl_sizes *buckets,
                              fl_error *err)
{
    if (node->kind == FL_NODE_SCALAR || node->count == 0)
        return fl_fail_at(err, node->place,
                          "buckets must be a list such as [[512, 768], [768, 512]], or a map such "
                          "as {area: [1024, 1024], step: 64}");
    bucket_list list = {.at = fl_arena_alloc(arena, FL_MAX_BUCKETS * sizeof(fl_size)),
                        .place = node->place};
    if (!list.at)
        return fl_fail_memory(err);
    FL_TRY((node->kind == FL_NODE_LIST ? add_listed : add_by_rule)(&list, node, arena, err));
    qsort(list.at, list.count, sizeof *list.at, compare_shapes);
    *buckets = (fl_sizes){list.count, list.at};
    return FL_OK;
}
