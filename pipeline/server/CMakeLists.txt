feedline_floor(fl_server
    SOURCES background.c courier.c listener.c memfd.c memory_shares.c report.c requests.c
            scheduler.c server.c slots.c socket_file.c
    USES fl_engine fl_web fl_wire)
