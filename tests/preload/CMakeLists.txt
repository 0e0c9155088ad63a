# Libraries that the Python tests and benchmarks preload into a daemon or a trainer.
foreach(name fake_resolver serial_times slow_storage stopping watched_munmap)
    add_library(${name} MODULE ${name}.c)
    target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS} rt)
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
