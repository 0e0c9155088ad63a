feedline_import(codecs libexif libjpeg libpng libwebp libwebpdemux stb)

feedline_floor(fl_decode
    SOURCES bmp.c codec.c colour.c decoder.c gif.c jpeg.c orientation.c png.c pnm.c stb.c webp.c
            seek/blocks.c seek/huffman.c seek/leaps.c seek/points.c seek/render.c seek/runs.c seek/scan.c seek/seeker.c
    USES fl_stages PkgConfig::codecs)

# Filling the tables counts on vectorising, and the decoders on unrolling.
if(NOT FEEDLINE_SANITIZE)
    target_compile_options(fl_decode PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    set(avx512_sources seek/idct_avx512.c seek/paint_avx512.c seek/runs_avx512.c)
    target_sources(fl_decode PRIVATE ${avx512_sources})
    target_compile_definitions(fl_decode PRIVATE FL_HAVE_X86)
    set_source_files_properties(${avx512_sources} PROPERTIES COMPILE_OPTIONS -mavx512vbmi)
endif()
