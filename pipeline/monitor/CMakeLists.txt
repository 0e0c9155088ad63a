feedline_floor(fl_monitor
    SOURCES bad_samples.c counters.c latency.c monitor.c stats.c verdict.c
    USES fl_recipe)

add_subdirectory(web)
