feedline_import(archive libarchive)
feedline_import(utf8proc libutf8proc)
find_library(csv_library csv REQUIRED) # it has no pkg-config file

feedline_library(fl_containers FOLDERS containers USES fl_storage PkgConfig::archive)
feedline_library(fl_listing FOLDERS listing USES fl_containers)
feedline_library(fl_layouts FOLDERS layouts USES fl_listing PkgConfig::utf8proc ${csv_library})
feedline_library(fl_dataset FOLDERS . parts sampler selection USES fl_layouts fl_stages)
