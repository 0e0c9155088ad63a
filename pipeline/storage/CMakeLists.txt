feedline_import(storage_hash libxxhash)
feedline_import(remote libcurl expat jansson libsodium)
feedline_library(fl_storage FOLDERS . USES fl_support PkgConfig::storage_hash)
feedline_library(fl_remote FOLDERS remote remote/s3 USES fl_storage PkgConfig::remote)
