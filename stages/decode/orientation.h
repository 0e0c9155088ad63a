/* The eight ways in which a camera may store an image, and the way back to upright. */
#pragma once

#include "kernels/base/buffer.h"

/* What makes the stored image upright: first the mirrorings, then the transposition. */
typedef struct {
    bool mirror_x, mirror_y, transpose;
} fl_orientation;

/* Where a file may state its orientation. The first that states one counts, as in Pillow. */
typedef struct {
    int orientation; /* as an EXIF value from 1 to 8, or 0 if the format's own header has none */
    fl_bytes exif;   /* with or without its "Exif" prefix; may be empty */
    fl_bytes xmp;    /* may be empty */
} fl_metadata;

enum { FL_EXIF_UPRIGHT = 1 };

/* Gives an EXIF value from 1 to 8, or 0 if none is stated. Damaged metadata states none and an
 * impossible value means upright, so only a lack of memory fails. */
fl_status fl_metadata_find_orientation(const fl_metadata *metadata, int *value, fl_error *err);

/* The same, as what it takes to make the image upright. */
fl_status fl_orientation_read(const fl_metadata *metadata, fl_orientation *orientation,
                              fl_error *err);

static inline bool fl_orientation_is_upright(fl_orientation orientation)
{
    return !orientation.mirror_x && !orientation.mirror_y && !orientation.transpose;
}

fl_size fl_orientation_size(fl_orientation orientation, fl_size stored);

/* Where a rectangle of the upright image lies in the stored one. */
fl_rect fl_orientation_source(fl_orientation orientation, fl_size stored, fl_rect upright);

/* Fills `upright` from `stored`, which holds exactly its source. */
void fl_orientation_apply(fl_orientation orientation, const fl_patch *stored,
                          const fl_patch *upright);
