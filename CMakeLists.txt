cmake_minimum_required(VERSION 3.22)
project(feedline VERSION 0.2.0 LANGUAGES C
    DESCRIPTION "Fast, exact and reproducible batches of augmented images")

option(FEEDLINE_TESTS "Build the tests and examples" ON)
option(FEEDLINE_AVIF "Read AVIF, with libavif 0.11 or later" ON)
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

# feedline_library(TARGET [OBJECT] FOLDERS folder... FILES file... EXCLUDE file... USES target...)
#
# A library of the sources that lie directly in those folders, and of those files. Its headers are
# included by their paths from the project's root, but the root is on no include path. Instead each
# target gets a tree of links to its own headers, so including a header of a library that a target
# does not use cannot compile.
function(feedline_library target)
    cmake_parse_arguments(PARSE_ARGV 1 arg "OBJECT" "" "FOLDERS;FILES;EXCLUDE;USES")
    set(files "")
    foreach(folder ${arg_FOLDERS})
        cmake_path(ABSOLUTE_PATH folder NORMALIZE)
        string(REGEX REPLACE "/$" "" folder ${folder})
        file(GLOB found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
             ${folder}/*.c ${folder}/*.h ${folder}/*.cu ${folder}/*.cuh)
        list(APPEND files ${found})
    endforeach()
    list(REMOVE_ITEM files "" ${arg_EXCLUDE})
    list(APPEND files ${arg_FILES})
    if(arg_OBJECT)
        add_library(${target} OBJECT ${files})
    else()
        add_library(${target} STATIC ${files})
    endif()
    target_link_libraries(${target} PUBLIC ${arg_USES})

    set(links ${PROJECT_BINARY_DIR}/headers/${target})
    file(REMOVE_RECURSE ${links})
    list(FILTER files INCLUDE REGEX "\\.(h|cuh)$")
    foreach(header ${files})
        cmake_path(ABSOLUTE_PATH header NORMALIZE)
        file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${header})
        cmake_path(GET name PARENT_PATH folder)
        file(MAKE_DIRECTORY ${links}/${folder})
        file(CREATE_LINK ${header} ${links}/${name} SYMBOLIC)
    endforeach()
    target_include_directories(${target} PUBLIC ${links})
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
