/* The table of samples that each kind of source fills, and that a dataset then serves. */
#pragma once

#include "pipeline/source/dataset.h"
#include "stages/memory/arena.h"

typedef struct {
    size_t name; /* an offset into the listing's `names` */
    int64_t label;
} fl_sample;

/* Starts zeroed, apart from `opts`. */
typedef struct {
    const fl_source_opts *opts;
    const char *root;  /* the folder that names are relative to */
    fl_buffer names;   /* each ending in a NUL */
    fl_buffer samples; /* of fl_sample */
    fl_texts classes;
    fl_arena arena; /* holds the texts above */
} fl_listing;

static inline size_t fl_listing_size(const fl_listing *listing)
{
    return listing->samples.size / sizeof(fl_sample);
}

static inline fl_sample *fl_listing_sample(const fl_listing *listing, size_t index)
{
    return (fl_sample *)listing->samples.data + index;
}

static inline const char *fl_listing_name(const fl_listing *listing, size_t index)
{
    return (const char *)listing->names.data + fl_listing_sample(listing, index)->name;
}

fl_status fl_listing_add(fl_listing *listing, const char *name, int64_t label, fl_error *err);
void fl_listing_free(fl_listing *listing);
