feedline_import(zmq libzmq)
# msgpack-c renamed its package in version 6.
feedline_import(msgpack msgpack-c|msgpack)

feedline_library(fl_protocol FOLDERS . USES fl_support PkgConfig::zmq PkgConfig::msgpack)
