feedline_floor(fl_monitor
    SOURCES counters.c
    USES fl_recipe)
