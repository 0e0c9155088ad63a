feedline_test(test_verdict fl_monitor)
feedline_test(test_monitor test_recipes fl_web)
