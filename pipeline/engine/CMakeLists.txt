if(FEEDLINE_HAS_CUDA)
    # The GPU executor is apart from the engine, because libfeedline_cuda links it too.
    file(GLOB executor CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
        cuda/gpu_batch*.[ch] cuda/stream.[ch] cuda/packet_*.[ch] gpu_image.h)
    feedline_library(fl_executor FILES ${executor} USES fl_stages fl_support fl_cuda_kernels)
    feedline_library(fl_engine FOLDERS . cache cpu cuda EXCLUDE no_gpu.c ${executor}
        USES fl_monitor fl_executor)
else()
    feedline_library(fl_engine FOLDERS . cache cpu USES fl_monitor)
endif()
