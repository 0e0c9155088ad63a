/* Where an annotation lies on its image. No format says which way up its coordinates are, and
 * images get resized after they were annotated. A guess would give wrong labels in silence, so
 * where the file and its annotation disagree, the recipe must decide. */
#include "stages/objects/objects.h"

static const char *const orientation_names[] = {
    [FL_ANNOTATED_UPRIGHT] = "upright", [FL_ANNOTATED_STORED] = "stored", NULL};

static const char *const other_size_names[] = {
    [FL_OTHER_SIZE_SCALE] = "scale", [FL_OTHER_SIZE_KEEP] = "keep", NULL};

static const char *const boxes_from_names[] = {
    [FL_BOXES_FROM_CORNERS] = "corners", [FL_BOXES_FROM_POLYGONS] = "polygons", NULL};

const fl_option fl_object_options[] = {
    FL_OPT(fl_object_opts, orientation, ENUM, .names = orientation_names,
           .help = "for images with an EXIF rotation: whether the annotations refer to the upright "
                   "or the stored image; by default, such an image is a bad sample unless its "
                   "annotation makes that clear"),
    FL_OPT(fl_object_opts, other_size, ENUM, .names = other_size_names,
           .help = "whether to scale or keep the coordinates if an image's size differs from the "
                   "size in its annotation; by default, such an image is a bad sample"),
    FL_OPT(fl_object_opts, boxes_from, ENUM, .def = "corners", .names = boxes_from_names,
           .help = "how to compute a box after a warp or a crop: from its transformed corners, or "
                   "from the visible part of its object's polygons"),
    {0},
};

static fl_transform stored_to_upright(fl_orientation orientation, fl_size stored)
{
    fl_transform map =
        fl_transform_scale(orientation.mirror_x ? -1 : 1, orientation.mirror_y ? -1 : 1);
    map.m[0][2] = orientation.mirror_x ? stored.width : 0;
    map.m[1][2] = orientation.mirror_y ? stored.height : 0;
    const fl_transform transposition = {{{0, 1, 0}, {1, 0, 0}, {0, 0, 1}}};
    return orientation.transpose ? fl_transform_product(transposition, map) : map;
}

/* A declared size that fits only the upright image shows that it was the one annotated. One that
 * fits the stored image shows nothing: Label Studio displays the upright image, and exports that.
 */
static fl_status is_annotated_upright(const fl_annotation *annotation,
                                      const fl_annotated_image *image, fl_size stored,
                                      bool *is_upright, fl_error *err)
{
    fl_size upright = fl_orientation_size(image->orientation, stored);
    *is_upright = image->opts->orientation != FL_ANNOTATED_STORED;
    if (image->opts->orientation >= 0 || fl_orientation_is_upright(image->orientation) ||
        annotation->is_in_shares || annotation->count == 0 ||
        (fl_size_equal(annotation->size, upright) && !fl_size_equal(upright, stored)))
        return FL_OK;
    return fl_fail(err, FL_ERR_BAD_SAMPLE,
                   "the file's EXIF orientation turns the image, and the annotation does not tell "
                   "which way up it was made; set objects.orientation to upright if the annotator "
                   "saw the image turned, or else to stored");
}

static fl_status scale_to(const fl_annotation *annotation, const fl_annotated_image *image,
                          fl_size annotated, fl_transform *map, fl_error *err)
{
    fl_size declared = annotation->is_in_shares ? (fl_size){1, 1} : annotation->size;
    bool agrees = declared.height <= 0 || declared.width <= 0 || annotation->count == 0 ||
                  fl_size_equal(declared, annotated);
    *map = fl_transform_scale(1, 1);
    if (annotation->is_in_shares || (!agrees && image->opts->other_size == FL_OTHER_SIZE_SCALE))
        *map = fl_transform_scale((double)annotated.width / declared.width,
                                  (double)annotated.height / declared.height);
    else if (!agrees && image->opts->other_size < 0)
        return fl_fail(err, FL_ERR_BAD_SAMPLE,
                       "the annotation is for an image of %s, but the image is %s; set "
                       "objects.other_size to scale if the coordinates go with the annotation's "
                       "size, or to keep if only that size is wrong",
                       fl_size_describe(declared).text, fl_size_describe(annotated).text);
    return FL_OK;
}

fl_status fl_annotation_place(const fl_annotation *annotation, const fl_annotated_image *image,
                              fl_size source, fl_transform *map, fl_error *err)
{
    /* Turning swaps the sides or not, so it also takes the upright size to the stored one. */
    fl_size turned = fl_orientation_size(image->orientation, source);
    fl_size stored = image->is_turned_upright ? turned : source;
    bool is_upright;
    FL_TRY(is_annotated_upright(annotation, image, stored, &is_upright, err));
    bool needs_turning = is_upright != image->is_turned_upright;
    FL_TRY(scale_to(annotation, image, needs_turning ? turned : source, map, err));
    if (!needs_turning)
        return FL_OK;
    fl_transform turn = stored_to_upright(image->orientation, stored);
    if (is_upright)
        turn = fl_transform_facing(fl_transform_adjugate(turn), (fl_vertex){0, 0});
    *map = fl_transform_product(turn, *map);
    return FL_OK;
}
