feedline_floor(fl_server
    SOURCES courier.c listener.c memfd.c report.c requests.c scheduler.c server.c slots.c
            socket_file.c
    USES fl_engine fl_web fl_wire)
