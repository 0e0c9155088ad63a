/* The one list of stages. */
#include <string.h>

#include "stages/stage.h"

/* clang-format off */
#define STAGES(X)          \
    X(decode)              \
    X(resize)              \
    X(random_resize)       \
    X(random_resized_crop) \
    X(resize_to_bucket)    \
    X(smart_resize)        \
    X(resize_to_patches)   \
    X(resize_to_height)    \
    X(center_crop)         \
    X(random_crop)         \
    X(pad)                 \
    X(flip)                \
    X(quarter_turn)        \
    X(transpose)           \
    X(random_affine)       \
    X(grid_sample)         \
    X(resize_longer)       \
    X(letterbox)           \
    X(scale_jitter)        \
    X(zoom_out)            \
    X(random_size_crop)    \
    X(fixed_size_crop)     \
    X(affine_warp)         \
    X(mosaic)              \
    X(mixup)               \
    X(copy_paste)          \
    X(iou_crop)            \
    X(sanitize_boxes)      \
    X(color_jitter)        \
    X(photometric_distort) \
    X(hsv_jitter)          \
    X(grayscale)           \
    X(gaussian_blur)       \
    X(sharpness)           \
    X(solarize)            \
    X(posterize)           \
    X(invert)              \
    X(autocontrast)        \
    X(equalize)            \
    X(brightness_contrast) \
    X(gamma)               \
    X(hsv_shift)           \
    X(rgb_shift)           \
    X(channel_shuffle)     \
    X(clahe)               \
    X(box_blur)            \
    X(motion_blur)         \
    X(median_blur)         \
    X(sharpen_edges)       \
    X(gaussian_noise)      \
    X(jpeg_compression)    \
    X(erase_holes)         \
    X(rand_augment)        \
    X(trivial_augment)     \
    X(one_of)              \
    X(views)               \
    X(five_crop)           \
    X(ten_crop)            \
    X(normalize)           \
    X(erase)               \
    X(batch)               \
    X(mix)                 \
    X(flatten)             \
    X(patchify)
/* clang-format on */

#define DECLARE(name) extern const fl_stage_def fl_stage_##name;
STAGES(DECLARE)

#define ADDRESS(name) &fl_stage_##name,
const fl_stage_def *const fl_stage_defs[] = {STAGES(ADDRESS) NULL};

const fl_stage_def *fl_stage_find(const char *name)
{
    const fl_stage_def *const *def = fl_stage_defs;
    while (*def && strcmp((*def)->name, name) != 0)
        def++;
    return *def;
}
