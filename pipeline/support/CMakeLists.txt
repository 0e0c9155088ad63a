feedline_library(fl_support FOLDERS . USES fl_stage_base Threads::Threads)
