feedline_library(fl_monitor FOLDERS . USES fl_recipe)

add_subdirectory(web)
