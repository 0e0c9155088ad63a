# Sets FEEDLINE_HAS_CUDA, and enables the language if so. The top level must do that.
set(FEEDLINE_CUDA AUTO CACHE STRING "Build the GPU stages: ON, OFF, or AUTO if nvcc works")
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

# 90 alone also embeds PTX, which the driver compiles for later GPUs.
set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;86-real;89-real;90" CACHE STRING "GPUs to build for")
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
set(FEEDLINE_HAS_CUDA ON)
