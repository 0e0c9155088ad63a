#include "clients/cli/reports/seek_report.h"

#include "clients/cli/terminal/figures.h"
#include "clients/cli/terminal/terminal.h"

void fl_seek_report_print(const fl_record_cache_state *cache)
{
    if (cache->limit == 0) {
        fl_print("  seek indexes are not kept%s%s: %s", *cache->path ? " in " : " on disk",
                 cache->path, cache->problem);
        return;
    }
    fl_print("  seek indexes are kept in %s: %s of %s used%s%s", cache->path,
             fl_figure_bytes((double)cache->bytes).text, fl_figure_bytes((double)cache->limit).text,
             *cache->problem ? "; none can be added: " : "", cache->problem);
    if (cache->has_wrapped && !*cache->problem)
        fl_print("  that file is full, so new indexes replace the oldest; "
                 "source.index_cache_size sets its size");
}
