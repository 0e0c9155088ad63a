pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

feedline_floor(fl_source
    SOURCES classes.c dataset.c listing.c names.c parallel.c sampler.c tree.c
    USES fl_support PkgConfig::xxhash)
