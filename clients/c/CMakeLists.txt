# The command links this, and the tests reach its insides; the shared library exports feedline.h.
feedline_import(xxhash libxxhash)
feedline_library(fl_client OBJECT FOLDERS . gpu include launcher loader ops transport
    EXCLUDE gpu/backend.c ops/cuda_ops.c USES fl_protocol PkgConfig::xxhash ${CMAKE_DL_LIBS})

add_library(libfeedline SHARED)
target_link_libraries(libfeedline PRIVATE fl_client)
configure_file(include/feedline.h ${PROJECT_BINARY_DIR}/include/feedline.h COPYONLY)
target_include_directories(libfeedline INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
set_target_properties(libfeedline PROPERTIES
    OUTPUT_NAME feedline EXPORT_NAME feedline LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(versioned libfeedline)

# Apart, so that a trainer's process loads a second CUDA runtime only for `device: trainer`.
configure_file(include/feedline_cuda.h ${PROJECT_BINARY_DIR}/include/feedline_cuda.h COPYONLY)
if(FEEDLINE_HAS_CUDA)
    add_library(libfeedline_cuda SHARED api.c gpu/backend.c ops/cuda_ops.c ops/op_calls.c)
    target_include_directories(libfeedline_cuda
        PRIVATE $<TARGET_PROPERTY:fl_client,INTERFACE_INCLUDE_DIRECTORIES>)
    target_link_libraries(libfeedline_cuda PRIVATE fl_executor INTERFACE libfeedline)
    # It shares api.c with libfeedline, whose names it must not export again.
    file(CONFIGURE OUTPUT cuda_exports.map CONTENT "{ global: feedline_cuda_*; local: *; };")
    target_link_options(libfeedline_cuda
        PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/cuda_exports.map)
    set_target_properties(libfeedline_cuda PROPERTIES OUTPUT_NAME feedline_cuda EXPORT_NAME cuda
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    list(APPEND versioned libfeedline_cuda)
endif()

set(cuda_library libfeedline_cuda.so)
if(NOT SKBUILD) # a wheel cannot hold the links that versioned names need
    set_target_properties(${versioned} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
    string(APPEND cuda_library .0)
endif()
set_source_files_properties(gpu/library.c PROPERTIES
    COMPILE_DEFINITIONS FEEDLINE_CUDA_LIBRARY_NAME="${cuda_library}")
