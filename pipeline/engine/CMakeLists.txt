feedline_floor(fl_engine
    SOURCES cpu.c device.c downscale.c engine.c explain.c feed.c job.c memory_budget.c mixing.c
            outputs.c pixel_cache.c sample.c shelf.c survey.c trial.c workbench.c worker.c
    USES fl_monitor)

if(FEEDLINE_HAS_CUDA)
    file(GLOB gpu_sources CONFIGURE_DEPENDS cuda/*.c)
    target_sources(fl_engine PRIVATE ${gpu_sources})
    target_link_libraries(fl_engine PRIVATE fl_cuda_kernels)
else()
    target_sources(fl_engine PRIVATE no_gpu.c)
endif()
