feedline_test(test_variants fl_kernels)
target_sources(test_variants PRIVATE harness.c timing.c)

feedline_test(test_operators fl_kernels)
target_sources(test_operators PRIVATE harness.c runner.c)

feedline_test(test_patchify fl_kernels)
target_sources(test_patchify PRIVATE harness.c)

feedline_test(test_deep fl_kernels)
target_sources(test_deep PRIVATE harness.c)

feedline_test(test_effects fl_kernels)
target_sources(test_effects PRIVATE harness.c)
feedline_test(test_points fl_kernels)
