feedline_import(zmq libzmq)
# msgpack-c renamed its package in version 6.
feedline_import(msgpack msgpack-c|msgpack)

feedline_floor(fl_wire
    SOURCES decode.c encode.c endpoint.c keys.c lease.c lookup.c precheck.c roster.c schema.c
            socket.c
    USES fl_support PkgConfig::zmq PkgConfig::msgpack)
