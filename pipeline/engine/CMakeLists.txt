# Packets and the GPU executor are apart from the engine, because libfeedline_cuda links them too. A
# GPU batch is plain data, with which a daemon that has no CUDA finds what fits a trainer's work area.
set(gpu_batch cuda/gpu_batch.c cuda/gpu_batch.h gpu_image.h)
feedline_library(fl_packet FOLDERS packet FILES ${gpu_batch} USES fl_stages fl_support)
if(FEEDLINE_HAS_CUDA)
    set(executor cuda/stream.c cuda/stream.h cuda/packet_executor.c cuda/packet_executor.h)
    feedline_library(fl_executor FILES ${executor} USES fl_packet fl_cuda_kernels)
    feedline_library(fl_engine FOLDERS . cache cpu cuda job EXCLUDE no_gpu.c ${gpu_batch} ${executor}
        USES fl_monitor fl_executor)
else()
    feedline_library(fl_engine FOLDERS . cache cpu job EXCLUDE ${gpu_batch} USES fl_monitor fl_packet)
endif()
