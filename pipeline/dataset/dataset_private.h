/* What opening.c fills in, and dataset.c then only reads. */
#pragma once

#include "pipeline/dataset/dataset.h"
#include "pipeline/dataset/listing/fingerprint.h"

struct fl_dataset {
    const fl_source_opts *opts;
    fl_listing listing;
    bool is_saved;
    fl_selection selection;
    fl_buffer selected_rows; /* what `selection` points to */
    uint64_t fingerprint, former_fingerprint;
    fl_field_source field_sources[FL_MAX_DECLARED_FIELDS];
    fl_mixed_part mixture[FL_MAX_PARTS];
    int mixed_count;
    int size_column; /* 0, which is the image's, if the listing has no sizes */
};
