feedline_import(yaml yaml-0.1)
feedline_library(fl_yaml FOLDERS . USES fl_support PkgConfig::yaml)
