feedline_library(fl_server FOLDERS . USES fl_engine fl_web fl_protocol)
