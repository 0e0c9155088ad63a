cmake_minimum_required(VERSION 3.22)
project(feedline VERSION 0.1.0 LANGUAGES C
    DESCRIPTION "Fast, exact and reproducible batches of augmented images")

option(FEEDLINE_TESTS "Build the tests and examples" ON)
option(FEEDLINE_WERROR "Treat warnings as errors" OFF)
set(FEEDLINE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(FEEDLINE_DEB_COPYRIGHT "" CACHE FILEPATH "With this as its copyright file, cpack makes a .deb")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g") # keeps the assertions
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE FEEDLINE_VERSION="${PROJECT_VERSION}")
# A fused multiply-add rounds differently, and a batch's bytes must not depend on the processor.
set(c_flags -ffp-contract=off -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes
    -Wmissing-prototypes -Wno-missing-field-initializers)
if(FEEDLINE_WERROR)
    list(APPEND c_flags -Werror)
endif()
if(FEEDLINE_SANITIZE)
    list(APPEND c_flags -fsanitize=${FEEDLINE_SANITIZE} -fno-sanitize-recover=all
         -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${FEEDLINE_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_flags}>")

include(GNUInstallDirs)
include(clients/package/requirements.cmake)
find_package(Threads REQUIRED)

# Makes the current folder includable, by its path from the root, for TARGET and what links to
# it. The root itself is on no include path, so an include that runs up the floors cannot compile.
function(feedline_expose target)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
    set(view ${PROJECT_BINARY_DIR}/floors/${target})
    cmake_path(GET folder PARENT_PATH parent)
    file(MAKE_DIRECTORY ${view}/${parent})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${folder} SYMBOLIC)
    target_include_directories(${target} PUBLIC ${view})
endfunction()

# feedline_floor(TARGET SOURCES file... USES target...): the current folder as a static library.
function(feedline_floor target)
    cmake_parse_arguments(PARSE_ARGV 1 floor "" "" "SOURCES;USES")
    add_library(${target} STATIC ${floor_SOURCES})
    target_link_libraries(${target} PUBLIC ${floor_USES})
    feedline_expose(${target})
endfunction()

include(kernels/cuda/toolkit.cmake)
add_subdirectory(kernels)
add_subdirectory(stages)
add_subdirectory(pipeline)
add_subdirectory(clients)
if(FEEDLINE_TESTS)
    enable_language(CXX) # for the stand-in for CUDA
    enable_testing()
    add_subdirectory(tests)
endif()
