feedline_library(fl_inspect FOLDERS . USES fl_engine)
