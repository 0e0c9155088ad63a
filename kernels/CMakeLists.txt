feedline_floor(fl_kernels
    SOURCES status.c tensor.c
    USES m)
