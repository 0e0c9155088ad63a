add_library(test_sources STATIC sources.c)
target_include_directories(test_sources PRIVATE ${PROJECT_SOURCE_DIR}/tests/c)
target_link_libraries(test_sources PUBLIC fl_source PkgConfig::cmocka)

feedline_test(test_tree test_sources)
feedline_test(test_list test_sources)
feedline_test(test_shards test_sources)
