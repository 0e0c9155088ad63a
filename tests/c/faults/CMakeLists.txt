feedline_test(test_allocations test_recipes test_images fl_server fl_client
    -Wl,--wrap=fl_arena_alloc,--wrap=fl_arena_text,--wrap=fl_buffer_append)
target_sources(test_allocations PRIVATE allocator.c inputs.c)
target_compile_definitions(test_allocations PRIVATE FEEDLINE_PROGRAM="${feedline_program}")
add_dependencies(test_allocations feedline)
# It repeats its work for every allocation, which takes minutes under ThreadSanitizer.
set_tests_properties(test_allocations PROPERTIES TIMEOUT 1500)
if(FEEDLINE_SANITIZE MATCHES "address|thread")
    target_compile_definitions(test_allocations PRIVATE SANITIZER_ALLOCATES)
endif()

feedline_test(test_descriptors test_recipes test_images)
target_sources(test_descriptors PRIVATE inputs.c)
