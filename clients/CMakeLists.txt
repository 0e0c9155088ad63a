add_subdirectory(c)
add_subdirectory(cli)
add_subdirectory(python)

if(FEEDLINE_TESTS)
    add_executable(count_labels examples/count_labels.c)
    target_link_libraries(count_labels PRIVATE libfeedline)
endif()

if(NOT SKBUILD)
    add_subdirectory(package)
endif()
