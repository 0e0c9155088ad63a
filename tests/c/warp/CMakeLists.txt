feedline_test(test_grid_file fl_stage_defs)

# Lets tests/python/test_golden.py run the geometry of the stages on given numbers.
add_executable(geometry_probe geometry_probe.c)
target_link_libraries(geometry_probe PRIVATE fl_stage_defs)
set_target_properties(geometry_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
