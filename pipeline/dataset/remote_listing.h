/* What is special about saved listings that lie in remote storage, or lead into it. */
#pragma once

#include "pipeline/dataset/listing/listing.h"

/* Fetches the listing at `source.path` into memory, once for all the daemons of a run. */
fl_status fl_remote_listing_map(const fl_source_opts *opts, fl_mapped_file *mapping, fl_error *err);

/* Refuses to save a listing whose rows have URLs with a signature or a password. */
fl_status fl_listing_check_for_secrets(const fl_listing *view, fl_error *err);
