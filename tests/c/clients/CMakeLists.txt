feedline_test(test_mappings fl_client fl_server)
feedline_test(test_public_ops libfeedline fl_kernels)
feedline_test(test_routing fl_client)
feedline_test(test_steps fl_client)
