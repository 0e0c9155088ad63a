add_library(test_sources STATIC sources.c tars.c)
target_include_directories(test_sources PRIVATE ${PROJECT_SOURCE_DIR}/tests/c)
target_link_libraries(test_sources PUBLIC fl_dataset PkgConfig::cmocka)

feedline_test(test_tree test_sources)
feedline_test(test_list test_sources)
feedline_test(test_shards test_sources)
feedline_test(test_changed_files test_sources)
feedline_test(test_failing_storage test_sources -Wl,--wrap=fstatat,--wrap=readdir,--wrap=opendir,--wrap=stat)
