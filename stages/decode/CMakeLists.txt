feedline_import(codecs libdeflate libexif libjpeg libpng libtiff-4 libwebp libwebpdemux libzstd)
find_package(GIF REQUIRED) # only Debian gives it a pkg-config file

feedline_library(fl_decode FOLDERS . array jpeg tiff USES fl_stage_base PkgConfig::codecs GIF::GIF)

if(FEEDLINE_AVIF)
    feedline_import(avif libavif)
    target_sources(fl_decode PRIVATE avif/avif.c avif/yuv.c)
    target_link_libraries(fl_decode PUBLIC PkgConfig::avif)
    set_source_files_properties(signatures.c PROPERTIES COMPILE_DEFINITIONS FEEDLINE_AVIF)
endif()

# The loops that convert colors and turn images count on unrolling and vectorising.
if(NOT FEEDLINE_SANITIZE)
    target_compile_options(fl_decode PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
endif()
