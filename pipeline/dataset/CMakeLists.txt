feedline_import(archive libarchive)
feedline_import(deflate libdeflate)
feedline_import(expat expat)
feedline_import(utf8proc libutf8proc)
feedline_import(yajl yajl)
feedline_import(zstd libzstd)
find_library(snappy_library snappy REQUIRED) # only some builds of it have a pkg-config file
find_library(csv_library csv REQUIRED) # it has no pkg-config file

feedline_library(fl_containers FOLDERS containers containers/parquet containers/zip
    USES fl_storage fl_stages PkgConfig::archive PkgConfig::deflate PkgConfig::utf8proc
    PkgConfig::zstd ${snappy_library})
feedline_library(fl_listing FOLDERS listing USES fl_containers)
feedline_library(fl_layouts FOLDERS layouts layouts/annotations layouts/lists layouts/shards layouts/tables
    layouts/annotations/coco layouts/annotations/voc layouts/annotations/yolo
    USES fl_listing fl_yaml PkgConfig::expat PkgConfig::yajl PkgConfig::utf8proc ${csv_library})
feedline_library(fl_dataset FOLDERS . parts sampler selection sizes USES fl_layouts)
