add_library(test_pictures STATIC jpegs.c pictures.c)
target_include_directories(test_pictures PRIVATE ${PROJECT_SOURCE_DIR}/tests/c)
target_link_libraries(test_pictures PUBLIC fl_decode PkgConfig::cmocka)

feedline_test(test_jpeg test_pictures)
feedline_test(test_seek test_pictures)
feedline_test(test_formats test_pictures)
