feedline_import(listing libarchive libutf8proc libxxhash)
find_library(csv_library csv REQUIRED) # it has no pkg-config file

feedline_library(fl_dataset FOLDERS . containers layouts sampler
    USES fl_storage PkgConfig::listing ${csv_library})
