feedline_import(cmocka cmocka)

# feedline_test(NAME target...): the cmocka suite in NAME.c, linked with the libraries that it tests.
function(feedline_test name)
    add_executable(${name} ${name}.c)
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/c)
    target_link_libraries(${name} PRIVATE PkgConfig::cmocka ${ARGN})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

# The command, for the suites that start it. An emulated suite needs the script that arm/ makes.
set(feedline_program $<TARGET_FILE:feedline>)
if(CMAKE_CROSSCOMPILING_EMULATOR)
    set(feedline_program ${PROJECT_BINARY_DIR}/emulated/feedline)
endif()

# A folder of suites for each part of the product.
file(GLOB suites CONFIGURE_DEPENDS c/*/CMakeLists.txt)
foreach(suite ${suites})
    cmake_path(GET suite PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()

add_executable(decode_whole bench/decode_whole.c)
target_link_libraries(decode_whole PRIVATE fl_decode fl_support)

add_executable(decode_crops bench/decode_crops.c)
target_link_libraries(decode_crops PRIVATE fl_decode fl_support)

add_subdirectory(arm)
add_subdirectory(preload)
add_subdirectory(fuzz)
add_subdirectory(cuda)
