feedline_import(microhttpd libmicrohttpd>=0.9.71)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(READ page.html hex HEX)
string(REGEX REPLACE ".." "\\\\x\\0" page ${hex})
configure_file(page.c.in page.c @ONLY)

# Apart from fl_monitor, which the engine uses, because this has a socket.
feedline_library(fl_web FOLDERS . FILES ${CMAKE_CURRENT_BINARY_DIR}/page.c
    USES fl_monitor PkgConfig::microhttpd)
