feedline_test(test_verdict fl_monitor)
feedline_test(test_monitor test_recipes fl_web)

# tests/python/test_verdict.py preloads it into a daemon.
add_library(slow_storage MODULE slow_storage.c)
target_link_libraries(slow_storage PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(slow_storage PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
