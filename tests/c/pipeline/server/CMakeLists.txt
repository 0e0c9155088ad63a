feedline_test(test_server_memory fl_server -Wl,--wrap=fallocate)
feedline_test(test_many_clients fl_server -Wl,--wrap=flock)
feedline_test(test_old_kernel fl_server -Wl,--wrap=fcntl)

feedline_test(test_serving test_recipes fl_server fl_client)
target_compile_definitions(test_serving PRIVATE FEEDLINE_PROGRAM="${feedline_program}")
add_dependencies(test_serving feedline)
