pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libjpeg libexif)

feedline_floor(fl_decode
    SOURCES colour.c decoder.c format.c jpeg.c orientation.c
    USES fl_stages PkgConfig::codecs)
