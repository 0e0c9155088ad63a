# The product's own CUDA sources, compiled for the host. A program that links these objects never
# takes the definitions of the same names from the product's static libraries.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
file(GLOB runtime CONFIGURE_DEPENDS stand_in/*.cpp)
feedline_library(stand_in_cuda OBJECT FOLDERS ${PROJECT_SOURCE_DIR}/kernels/cuda
    EXCLUDE ../../kernels/cuda/tasks.c ../../kernels/cuda/tasks.h
    FILES ${runtime} USES fl_kernels Threads::Threads)
target_include_directories(stand_in_cuda BEFORE PUBLIC stand_in)
target_compile_features(stand_in_cuda PRIVATE cxx_std_17)
list(FILTER c_flags EXCLUDE REGEX prototypes)
target_compile_options(stand_in_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${c_flags};-O1;-g1>")
if(FEEDLINE_SANITIZE MATCHES "fuzzer-no-link") # as for fl_kernels; see tests/fuzz
    target_compile_options(stand_in_cuda PRIVATE -fno-sanitize-coverage=trace-cmp)
endif()
if(NOT FEEDLINE_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU) # see stand_in/accesses.cpp
    set(checked -fsanitize=thread --param=tsan-instrument-func-entry-exit=0 -fno-threadsafe-statics)
    set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "${checked}")
    set_source_files_properties(stand_in/accesses.cpp PROPERTIES COMPILE_OPTIONS -O2)
    target_compile_definitions(stand_in_cuda PUBLIC STAND_IN_CHECKS_ACCESSES)
endif()

# As fl_executor, and the rest of the engine's CUDA.
set(cuda ../../pipeline/engine/cuda)
set(executor ${cuda}/stream.c ${cuda}/stream.h ${cuda}/packet_executor.c ${cuda}/packet_executor.h)
feedline_library(stand_in_packets OBJECT FILES ${executor} USES stand_in_cuda fl_packet)
feedline_library(stand_in_executor OBJECT FOLDERS ${cuda}
    EXCLUDE ${cuda}/gpu_batch.c ${executor} USES stand_in_packets fl_engine)
target_sources(stand_in_executor INTERFACE $<TARGET_OBJECTS:stand_in_packets>)

add_executable(run_packet run_packet.c)
target_link_libraries(run_packet PRIVATE stand_in_cuda stand_in_packets)

add_executable(feedline-stand-in)
target_link_libraries(feedline-stand-in PRIVATE
    stand_in_cuda stand_in_executor fl_cli fl_client)

# cuda_suites(PLACE target...): each suite and the benchmark as PLACE_NAME, on those targets' CUDA.
function(cuda_suites place)
    set(harness ${PROJECT_SOURCE_DIR}/tests/c/kernels)
    add_library(${place}_harness STATIC device.c ${harness}/harness.c)
    target_include_directories(${place}_harness PUBLIC . ${harness} ${PROJECT_SOURCE_DIR}/tests/c)
    target_link_libraries(${place}_harness PUBLIC ${ARGN} fl_engine PkgConfig::cmocka)
    foreach(source test_kernels.c test_batches.c test_decoding.c test_packet_checks.c
            ${harness}/test_operators.c)
        cmake_path(GET source STEM name)
        string(REPLACE test_ ${place}_ suite ${name})
        add_executable(${suite} ${source})
        target_link_libraries(${suite} PRIVATE ${ARGN} ${place}_harness)
        add_test(NAME ${suite} COMMAND ${suite})
        set_tests_properties(${suite} PROPERTIES TIMEOUT 300)
        if(place STREQUAL gpu) # clang-tidy need not read a file twice
            set_tests_properties(${suite} PROPERTIES SKIP_RETURN_CODE 77)
            set_target_properties(${suite} ${place}_harness PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
        endif()
    endforeach()
    target_link_libraries(${place}_decoding PRIVATE test_images)
    add_executable(${place}_times ${PROJECT_SOURCE_DIR}/tests/bench/gpu_times.c)
    target_link_libraries(${place}_times PRIVATE ${ARGN} fl_engine)
endfunction()

add_library(stand_in_public OBJECT ${PROJECT_SOURCE_DIR}/clients/c/ops/cuda_ops.c)
target_include_directories(stand_in_public PUBLIC ${PROJECT_BINARY_DIR}/include)
target_link_libraries(stand_in_public PUBLIC stand_in_cuda fl_client)
cuda_suites(stand_in stand_in_cuda stand_in_executor stand_in_public fl_client)
add_executable(stand_in_strictness test_stand_in.c)
target_link_libraries(stand_in_strictness PRIVATE
    stand_in_cuda stand_in_executor stand_in_public stand_in_harness)
add_test(NAME stand_in_strictness COMMAND stand_in_strictness)
if(FEEDLINE_HAS_CUDA)
    cuda_suites(gpu libfeedline_cuda fl_cuda_kernels)
    set_target_properties(stand_in_cuda stand_in_executor stand_in_public gpu_times
        PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

# libfeedline_cuda on the stand-in, for FEEDLINE_CUDA_LIBRARY. It exports the stand-in's functions
# too, and must call those even where PyTorch has loaded the real ones.
add_library(stand_in_library SHARED ${PROJECT_SOURCE_DIR}/clients/c/gpu/backend.c)
target_include_directories(stand_in_library
    PUBLIC stand_in ${PROJECT_BINARY_DIR}/include
    PRIVATE $<TARGET_PROPERTY:fl_client,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(stand_in_library PRIVATE stand_in_cuda stand_in_packets INTERFACE libfeedline)
target_link_options(stand_in_library PRIVATE LINKER:-Bsymbolic,--no-undefined)
set_target_properties(stand_in_library PROPERTIES OUTPUT_NAME feedline_cuda_stand_in)

# cuda_programs(PLACE target...): the programs that take batches on a GPU, on those targets' CUDA.
feedline_import(xxhash libxxhash)
function(cuda_programs place)
    foreach(source trainer.c ${PROJECT_SOURCE_DIR}/clients/examples/gpu_batches.c)
        cmake_path(GET source STEM name)
        add_executable(${place}_${name} ${source})
        target_link_libraries(${place}_${name} PRIVATE ${ARGN} PkgConfig::xxhash)
        if(place STREQUAL gpu)
            set_target_properties(${place}_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
        endif()
    endforeach()
endfunction()

cuda_programs(stand_in stand_in_library)
if(FEEDLINE_HAS_CUDA)
    cuda_programs(gpu libfeedline CUDA::cudart_static)
endif()
