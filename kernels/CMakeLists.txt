feedline_floor(fl_kernels
    SOURCES antialias.c crop.c flatten.c flip.c interpolate.c kernels.c pack.c resample.c status.c
            tensor.c warp.c
    USES m)

# The kernels count on unrolling and vectorising, which change no result.
target_compile_options(fl_kernels PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
