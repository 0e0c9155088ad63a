/* Says where seek indexes are kept on disk, and how much of their room they take. */
#pragma once

#include "pipeline/storage/record_cache.h"

void fl_seek_report_print(const fl_record_cache_state *cache);
