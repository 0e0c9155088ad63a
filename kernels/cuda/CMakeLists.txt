feedline_library(fl_cuda_kernels FOLDERS . EXCLUDE tasks.c tasks.h USES fl_kernels CUDA::cudart_static)

# As on the CPU: no fused multiply-add, subnormal numbers are kept, and division and square roots
# are correctly rounded. The host options keep libstdc++ out. Local memory means that registers
# spilled or that an array left them, and either is slow.
set(cuda_flags -fmad=false -ftz=false -prec-div=true -prec-sqrt=true -lineinfo
    -Wno-deprecated-gpu-targets -Xcompiler=-ffp-contract=off,-fno-threadsafe-statics,-fno-exceptions
    -Xptxas=-warn-spills,-warn-lmem-usage -Xfatbin=-compress-all)
if(FEEDLINE_WERROR)
    list(APPEND cuda_flags -Werror=all-warnings -Xptxas=--warning-as-error)
endif()
target_compile_options(fl_cuda_kernels PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
