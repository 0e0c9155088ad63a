feedline_import(server_hash libxxhash)
feedline_library(fl_server FOLDERS . USES fl_engine fl_web fl_protocol PkgConfig::server_hash)
