feedline_floor(fl_support
    SOURCES cores.c file.c log.c slice.c text.c
    USES fl_stages Threads::Threads)
