feedline_floor(fl_stages
    SOURCES memory/arena.c memory/buffer.c
    USES fl_kernels)
add_subdirectory(decode)
