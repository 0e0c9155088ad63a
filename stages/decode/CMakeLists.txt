feedline_import(codecs libdeflate libavif libexif libgif libjpeg libpng libtiff-4 libwebp
    libwebpdemux stb)

feedline_library(fl_decode FOLDERS . jpeg USES fl_stage_base PkgConfig::codecs)

# The loops that convert colors and turn images count on unrolling and vectorising.
if(NOT FEEDLINE_SANITIZE)
    target_compile_options(fl_decode PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
endif()
