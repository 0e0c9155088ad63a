#include "pipeline/source/listing.h"

#include <string.h>

fl_status fl_listing_add(fl_listing *listing, const char *name, int64_t label, fl_error *err)
{
    fl_sample sample = {listing->names.size, label};
    FL_TRY(fl_buffer_append(&listing->names, name, strlen(name) + 1, err));
    return fl_buffer_append(&listing->samples, &sample, sizeof sample, err);
}

void fl_listing_free(fl_listing *listing)
{
    fl_buffer_free(&listing->names);
    fl_buffer_free(&listing->samples);
    fl_arena_free(&listing->arena);
}
