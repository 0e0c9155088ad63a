pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq)
# msgpack-c renamed its package in version 6.
pkg_search_module(msgpack REQUIRED IMPORTED_TARGET msgpack-c msgpack)

feedline_floor(fl_wire
    SOURCES decode.c encode.c endpoint.c keys.c lease.c lookup.c precheck.c roster.c schema.c
            socket.c
    USES fl_support PkgConfig::zmq PkgConfig::msgpack)
