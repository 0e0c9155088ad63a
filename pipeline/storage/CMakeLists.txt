feedline_import(storage_hash libxxhash)
feedline_library(fl_storage FOLDERS . USES fl_support PkgConfig::storage_hash)
