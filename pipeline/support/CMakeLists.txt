feedline_floor(fl_support
    SOURCES address.c cores.c file.c log.c manifest.c slice.c text.c thread.c
    USES fl_stages Threads::Threads)
