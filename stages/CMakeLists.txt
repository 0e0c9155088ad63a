feedline_import(draws jansson libxxhash)
feedline_import(unicode libutf8proc)

# Options and random draws are apart from the stages, so that a client links no decoder.
feedline_library(fl_stage_base FOLDERS random FILES option.h USES fl_kernels PkgConfig::draws)
add_subdirectory(decode)
feedline_library(fl_stages EXCLUDE option.h
    FOLDERS . batch color compose control detection effects fields geometry objects plan spatial
    USES fl_decode PkgConfig::unicode)
