feedline_floor(fl_engine
    SOURCES cpu.c engine.c explain.c feed.c job.c sample.c shelf.c survey.c trial.c worker.c
    USES fl_monitor)
