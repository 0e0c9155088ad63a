feedline_floor(fl_kernels
    SOURCES antialias.c blur.c color.c crop.c erase.c flatten.c flip.c image.c interpolate.c kernels.c
            mix.c pack.c resample.c sharpen.c status.c tensor.c tone.c warp.c operators/grid_sample.c
            operators/operands.c operators/resize.c operators/resize_wide.c
    USES m)

# The kernels count on unrolling and vectorising, which change no result.
if(NOT FEEDLINE_SANITIZE)
    target_compile_options(fl_kernels PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    set(avx2_sources x86/antialias_avx2.c x86/color_avx2.c x86/filter_avx2.c x86/flip_avx2.c
        x86/grid_sample_avx2.c x86/interpolate_avx2.c x86/mix_avx2.c x86/pack_avx2.c
        x86/tone_avx2.c x86/warp_avx2.c)
    target_sources(fl_kernels PRIVATE ${avx2_sources})
    target_compile_definitions(fl_kernels PRIVATE FL_HAVE_X86)
    set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c")
endif()

if(FEEDLINE_HAS_CUDA)
    add_subdirectory(cuda)
endif()
