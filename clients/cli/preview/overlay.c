#include "clients/cli/preview/overlay.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { RGB = FL_SHEET_CHANNELS, DOT_RADIUS = 3, VISIBLE = 2, NAME_BYTES = 512 };

/* A keypoint's color shows whether a flip has swapped left and right. */
static const uint8_t first_side[RGB] = {0, 255, 128}, second_side[RGB] = {255, 128, 0},
                     middle[RGB] = {255, 255, 255}, rim[RGB] = {0, 0, 0};

typedef struct {
    fl_sheet *sheet;
    fl_rect place;
    fl_vertex scale; /* from the image's pixels to the sheet's */
} canvas;

/* Steps of the golden ratio keep near labels far apart in hue. All are light, for dark text. */
static void color_of_class(int64_t label, uint8_t color[RGB])
{
    double hue = fmod(0.87 + (double)label * 0.618033988749895, 1);
    for (int c = 0; c < RGB; c++) {
        double from_own_hue = fabs(remainder(hue - c / 3.0, 1));
        color[c] = (uint8_t)lround(96 + 159 * fmin(fmax(2 - 6 * from_own_hue, 0), 1));
    }
}

/* Whether the mask covers the center of a pixel of the placed image. */
static bool covers(const canvas *c, const fl_patch *mask, int y, int x)
{
    return fl_rect_holds(fl_rect_whole(fl_rect_size(c->place)), y, x) &&
           *fl_patch_at(mask, (int)((y + 0.5) / c->scale.y), (int)((x + 0.5) / c->scale.x));
}

/* The outline is solid, which tells touching objects of one class apart. The whole image is looked
 * at, so that a mask which has strayed from its box shows. */
static void draw_mask(const canvas *c, const fl_patch *mask, const uint8_t color[RGB])
{
    for (int y = 0; y < c->place.height; y++) {
        for (int x = 0; x < c->place.width; x++) {
            if (!covers(c, mask, y, x))
                continue;
            bool is_inner = covers(c, mask, y - 1, x) && covers(c, mask, y + 1, x) &&
                            covers(c, mask, y, x - 1) && covers(c, mask, y, x + 1);
            uint8_t *pixel = fl_patch_at(&c->sheet->pixels, c->place.top + y, c->place.left + x);
            for (int i = 0; i < RGB; i++)
                pixel[i] = is_inner ? (2 * pixel[i] + color[i]) / 3 : color[i];
        }
    }
}

/* At least one pixel, and within the image. */
static fl_rect rect_of(const canvas *c, fl_box box)
{
    int top = (int)FL_MIN(FL_MAX(lround(box.y1 * c->scale.y), 0), c->place.height - 1);
    int left = (int)FL_MIN(FL_MAX(lround(box.x1 * c->scale.x), 0), c->place.width - 1);
    int bottom = (int)FL_MIN(FL_MAX(lround(box.y2 * c->scale.y), top + 1), c->place.height);
    int right = (int)FL_MIN(FL_MAX(lround(box.x2 * c->scale.x), left + 1), c->place.width);
    return (fl_rect){c->place.top + top, c->place.left + left, bottom - top, right - left};
}

static void draw_box(const canvas *c, fl_rect r, const uint8_t color[RGB])
{
    fl_sheet_fill(c->sheet, (fl_rect){r.top, r.left, 1, r.width}, color);
    fl_sheet_fill(c->sheet, (fl_rect){r.top + r.height - 1, r.left, 1, r.width}, color);
    fl_sheet_fill(c->sheet, (fl_rect){r.top, r.left, r.height, 1}, color);
    fl_sheet_fill(c->sheet, (fl_rect){r.top, r.left + r.width - 1, r.height, 1}, color);
}

/* A visible point is a dot with a dark rim, and a hidden one a ring with a dark center. */
static void draw_point(const canvas *c, fl_vertex at, bool is_visible, const uint8_t color[RGB])
{
    int top = c->place.top + (int)(at.y * c->scale.y);
    int left = c->place.left + (int)(at.x * c->scale.x);
    for (int y = -DOT_RADIUS; y <= DOT_RADIUS; y++) {
        for (int x = -DOT_RADIUS; x <= DOT_RADIUS; x++) {
            double distance = hypot(y, x);
            bool is_rim = distance > DOT_RADIUS - 0.7;
            if (distance < DOT_RADIUS + 0.3 && fl_rect_holds(c->place, top + y, left + x))
                fl_sheet_fill(c->sheet, (fl_rect){top + y, left + x, 1, 1},
                              is_rim == is_visible ? rim : color);
        }
    }
}

static void draw_keypoints(const canvas *c, const fl_shown_object *object,
                           const fl_annotation_format *format)
{
    const float *point = object->keypoints;
    for (int k = 0; k < format->keypoint_count; k++, point += 3) {
        int twin = format->flip_order ? format->flip_order[k] : k;
        const uint8_t *color = twin == k ? middle : twin > k ? first_side : second_side;
        if (point[2] > 0)
            draw_point(c, (fl_vertex){point[0] * object->unit.x, point[1] * object->unit.y},
                       point[2] >= VISIBLE, color);
    }
}

static const char *name_of(const fl_shown_object *object, fl_texts classes, char name[NAME_BYTES])
{
    const char *crowd = object->is_crowd ? " (crowd)" : "";
    if (object->label >= 0 && object->label < classes.count)
        snprintf(name, NAME_BYTES, "%s%s", classes.at[object->label], crowd);
    else
        snprintf(name, NAME_BYTES, "%" PRId64 "%s", object->label, crowd);
    return name;
}

/* The first object of each class is always named. The others have its color, and are named where
 * there is room, since a half-covered name could be misread. */
static fl_status draw_names(const canvas *c, fl_shown_row row, fl_error *err)
{
    fl_texts classes = fl_dataset_classes(row.job->pipeline->dataset);
    fl_label_places taken = {0};
    for (int repeats = 0, count = fl_row_object_count(row); repeats <= 1; repeats++) {
        for (int i = 0; i < count; i++) {
            if (fl_row_repeats_class(row, i) != repeats)
                continue;
            fl_shown_object object = fl_row_object(row, i);
            uint8_t color[RGB];
            char name[NAME_BYTES];
            color_of_class(object.label, color);
            FL_TRY(fl_sheet_label(c->sheet, rect_of(c, object.box), c->place,
                                  name_of(&object, classes, name), color, repeats, &taken, err));
        }
    }
    return FL_OK;
}

fl_status fl_overlay_objects(fl_sheet *sheet, fl_rect place, fl_shown_row row, fl_error *err)
{
    fl_size size = fl_row_size(row);
    canvas c = {
        sheet, place, {(double)place.width / size.width, (double)place.height / size.height}};
    int count = fl_row_object_count(row);
    for (int i = 0; i < count; i++) {
        fl_shown_object object = fl_row_object(row, i);
        uint8_t color[RGB];
        color_of_class(object.label, color);
        if (object.mask.data)
            draw_mask(&c, &object.mask, color);
        draw_box(&c, rect_of(&c, object.box), color);
    }
    FL_TRY(draw_names(&c, row, err));
    for (int i = 0; i < count; i++) {
        fl_shown_object object = fl_row_object(row, i);
        if (object.keypoints)
            draw_keypoints(&c, &object,
                           &fl_dataset_annotations(row.job->pipeline->dataset)->format);
    }
    return FL_OK;
}
