pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libexif libjpeg libpng libwebpdemux stb)

feedline_floor(fl_decode
    SOURCES bmp.c codec.c colour.c decoder.c gif.c jpeg.c orientation.c png.c pnm.c stb.c webp.c
            seek/blocks.c seek/huffman.c seek/points.c seek/render.c seek/scan.c seek/seeker.c
    USES fl_stages PkgConfig::codecs)
