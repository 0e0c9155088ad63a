if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    set(vector_folder x86)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(vector_folder arm)
endif()
feedline_library(fl_kernels FOLDERS . base deep effects formulas image jpeg operators ${vector_folder}
    FILES cuda/tasks.c cuda/tasks.h USES m)

# The kernels count on unrolling and vectorising, which change no result.
if(NOT FEEDLINE_SANITIZE)
    target_compile_options(fl_kernels PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
endif()

if(vector_folder STREQUAL x86)
    file(GLOB avx2_sources CONFIGURE_DEPENDS x86/*_avx2.c)
    file(GLOB avx512_sources CONFIGURE_DEPENDS x86/*_avx512.c)
    target_compile_definitions(fl_kernels PRIVATE FL_HAVE_X86)
    set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c;-mfma;-mbmi2")
    set_source_files_properties(${avx512_sources} PROPERTIES COMPILE_OPTIONS -mavx512vbmi)
elseif(vector_folder STREQUAL arm)
    target_compile_definitions(fl_kernels PRIVATE FL_HAVE_ARM)
    # GCC schedules before it allocates registers, and then has too few for the unrolled loops.
    file(GLOB neon_sources CONFIGURE_DEPENDS arm/*_neon.c)
    set_source_files_properties(${neon_sources} PROPERTIES
        COMPILE_OPTIONS $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()

if(FEEDLINE_HAS_CUDA)
    add_subdirectory(cuda)
endif()
