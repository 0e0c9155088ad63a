# Sets FEEDLINE_HAS_CUDA, and enables the language if so. The top level must do that.
set(FEEDLINE_CUDA AUTO CACHE STRING "Build the GPU stages: ON, OFF, or AUTO if nvcc works")
option(FEEDLINE_CUDA_TUNED "In a new build folder, also make machine code for sm_86 and sm_89" OFF)
set(FEEDLINE_HAS_CUDA OFF)

if(FEEDLINE_CUDA STREQUAL "AUTO")
    if(FEEDLINE_SANITIZE) # the CUDA runtime cannot start under a sanitizer
        return()
    endif()
    find_package(CUDAToolkit 12 QUIET)
    if(CUDAToolkit_FOUND)
        include(CheckLanguage)
        check_language(CUDA)
    endif()
    if(NOT CUDAToolkit_FOUND OR NOT CMAKE_CUDA_COMPILER)
        message(NOTICE "Building without CUDA: no working nvcc of version 12 or later is on PATH.")
        return()
    endif()
elseif(NOT FEEDLINE_CUDA)
    return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(chooses_architectures ON)
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
set(FEEDLINE_HAS_CUDA ON)

# Machine code also runs on the later GPUs of its generation, so an ordinary build leaves out those
# that would only be tuned better. CUDA 13 lacks 70, and 100 and 120 came with CUDA 12.8.
if(chooses_architectures)
    set(architectures 70 75 80 90 100 120)
    if(FEEDLINE_CUDA_TUNED)
        list(INSERT architectures 3 86 89)
    endif()
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE supported
        COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCHALL "[0-9]+" supported "${supported}")
    list(JOIN supported | supported)
    list(FILTER architectures INCLUDE REGEX "^(${supported})$")
    list(TRANSFORM architectures APPEND -real)
    list(APPEND architectures 90-virtual) # PTX, which the driver compiles for any other GPU
    set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "GPUs to build for" FORCE)
endif()
