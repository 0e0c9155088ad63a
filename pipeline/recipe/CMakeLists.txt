file(GLOB presets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${presets})
foreach(preset ${presets})
    cmake_path(GET preset STEM name)
    file(READ ${preset} hex HEX)
    string(REGEX REPLACE ".." "\\\\x\\0" escaped ${hex})
    string(APPEND preset_names "\"${name}\", ")
    string(APPEND preset_texts "\n    \"${escaped}\",")
endforeach()
configure_file(presets.c.in presets.c @ONLY)

feedline_library(fl_recipe FOLDERS . FILES ${CMAKE_CURRENT_BINARY_DIR}/presets.c
    USES fl_dataset fl_remote fl_stages fl_yaml)
