feedline_test(test_draws fl_source)
feedline_test(test_plan fl_stage_defs)
