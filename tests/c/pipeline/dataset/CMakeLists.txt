add_library(test_sources STATIC sources.c tars.c zips.c)
target_include_directories(test_sources PRIVATE ${PROJECT_SOURCE_DIR}/tests/c)
target_link_libraries(test_sources PUBLIC fl_dataset PkgConfig::cmocka)

feedline_test(test_tree test_sources)
feedline_test(test_list test_sources)
feedline_test(test_shards test_sources)
feedline_test(test_parquet test_sources -Wl,--wrap=fl_object_read_range)
target_sources(test_parquet PRIVATE parquet_pages.c)
feedline_test(test_zip test_sources)
feedline_test(test_fields test_sources)
feedline_test(test_selection test_sources)
feedline_test(test_listing test_sources)
target_compile_definitions(test_listing PRIVATE STORED="${CMAKE_CURRENT_SOURCE_DIR}/stored")
feedline_test(test_changed_files test_sources)
feedline_test(test_sample_file test_sources)
feedline_test(test_failing_storage test_sources -Wl,--wrap=fstatat,--wrap=readdir,--wrap=opendir,--wrap=stat)

# Lets tests/python/pipeline/dataset/test_parquet_pages.py read a column of a Parquet file.
add_executable(parquet_probe parquet_probe.c)
target_link_libraries(parquet_probe PRIVATE fl_containers)
set_target_properties(parquet_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
feedline_test(test_window fl_dataset fl_client)
feedline_test(test_buckets test_sources)

# Lets tests/python/pipeline/dataset/test_coco.py see annotations exactly as they are stored.
add_executable(annotation_probe annotation_probe.c)
target_link_libraries(annotation_probe PRIVATE fl_recipe)
set_target_properties(annotation_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
