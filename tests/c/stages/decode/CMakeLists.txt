add_library(test_images STATIC jpegs.c images.c)
target_include_directories(test_images PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/tests/c)
target_link_libraries(test_images PUBLIC fl_decode PkgConfig::cmocka)

feedline_test(test_jpeg test_images)
feedline_test(test_seek test_images)
feedline_test(test_png test_images)
feedline_test(test_arrays test_images)
feedline_test(test_formats test_images)
