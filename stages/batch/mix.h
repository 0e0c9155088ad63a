/* Mixup and CutMix: what is drawn once for a whole batch. */
#pragma once

#include "stages/random/rng.h"

typedef enum { FL_PARTNER_ROLL, FL_PARTNER_REVERSE } fl_partnering;

typedef struct fl_mix_opts {
    double mixup, cutmix, cutmix_share, p, smoothing;
    fl_partnering partner;
    int classes;
} fl_mix_opts;

typedef enum { FL_MIX_NONE, FL_MIX_BLEND, FL_MIX_PASTE } fl_mix_kind;

/* Indexed by kind. */
extern const char *const fl_mix_kind_names[];

typedef struct {
    fl_mix_kind kind;
    double weight; /* of a row's own label, and for a blend of its own pixels */
    fl_rect box;   /* that a paste takes from the partner */
} fl_mix;

fl_mix fl_mix_draw(const fl_mix_opts *opts, fl_rng *slice_rng, fl_size size);
