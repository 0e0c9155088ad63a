feedline_import(codecs libexif libjpeg libpng libwebp libwebpdemux stb)

file(GLOB avx512_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} seek/*_avx512.c)
feedline_library(fl_decode FOLDERS . seek EXCLUDE ${avx512_sources} USES fl_stage_base PkgConfig::codecs)

# Filling the tables counts on vectorising, and the decoders on unrolling.
if(NOT FEEDLINE_SANITIZE)
    target_compile_options(fl_decode PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    target_sources(fl_decode PRIVATE ${avx512_sources})
    target_compile_definitions(fl_decode PRIVATE FL_HAVE_X86)
    set_source_files_properties(${avx512_sources} PROPERTIES COMPILE_OPTIONS -mavx512vbmi)
endif()
