feedline_test(test_draws fl_dataset)
feedline_test(test_ops fl_stages)
feedline_test(test_plan fl_stages)
feedline_test(test_annotation fl_stages)
feedline_test(test_grid_file fl_stages)
feedline_test(test_objects fl_stages)
feedline_test(test_run_mask fl_stages)

# Lets tests/python/kernels/test_golden.py run the geometry of the stages on given numbers.
add_executable(geometry_probe geometry_probe.c)
target_link_libraries(geometry_probe PRIVATE fl_stages)
set_target_properties(geometry_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_subdirectory(decode)
