feedline_library(fl_storage FOLDERS . USES fl_support)
