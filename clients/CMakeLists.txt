add_subdirectory(c)
add_subdirectory(cli)
add_subdirectory(python)

if(FEEDLINE_TESTS)
    foreach(example count_labels print_captions)
        add_executable(${example} examples/${example}.c)
        target_link_libraries(${example} PRIVATE libfeedline)
    endforeach()
endif()

if(NOT SKBUILD)
    add_subdirectory(package)
endif()
