# The command links this, and the tests reach its insides; the shared library exports feedline.h.
feedline_import(xxhash libxxhash)
feedline_library(fl_client OBJECT FOLDERS . include launcher loader ops transport
    EXCLUDE ops/cuda_ops.c USES fl_protocol PkgConfig::xxhash)

add_library(libfeedline SHARED)
target_link_libraries(libfeedline PRIVATE fl_client)
configure_file(include/feedline.h ${PROJECT_BINARY_DIR}/include/feedline.h COPYONLY)
target_include_directories(libfeedline INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
set_target_properties(libfeedline PROPERTIES
    OUTPUT_NAME feedline EXPORT_NAME feedline LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT SKBUILD) # a wheel cannot hold the links that versioned names need
    set_target_properties(libfeedline PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()

# Apart, so that a trainer's process never loads a second CUDA runtime for the loader's sake.
configure_file(include/feedline_cuda.h ${PROJECT_BINARY_DIR}/include/feedline_cuda.h COPYONLY)
if(FEEDLINE_HAS_CUDA)
    add_library(libfeedline_cuda SHARED api.c ops/cuda_ops.c ops/op_calls.c)
    target_include_directories(libfeedline_cuda
        PRIVATE $<TARGET_PROPERTY:fl_client,INTERFACE_INCLUDE_DIRECTORIES>)
    target_link_libraries(libfeedline_cuda PRIVATE fl_cuda_kernels fl_support INTERFACE libfeedline)
    # It shares api.c with libfeedline, whose names it must not export again.
    file(CONFIGURE OUTPUT cuda_exports.map CONTENT "{ global: feedline_cuda_*; local: *; };")
    target_link_options(libfeedline_cuda
        PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/cuda_exports.map)
    set_target_properties(libfeedline_cuda PROPERTIES OUTPUT_NAME feedline_cuda EXPORT_NAME cuda
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} VERSION ${PROJECT_VERSION} SOVERSION 0
        EXCLUDE_FROM_ALL "$<BOOL:${SKBUILD}>")
endif()
