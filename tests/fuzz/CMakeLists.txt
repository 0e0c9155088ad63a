# Every build compiles the target, so that it cannot rot; scripts/fuzz links it with libFuzzer.
add_library(seek_index_target OBJECT seek_index.c)
target_link_libraries(seek_index_target PUBLIC fl_decode)
if(FEEDLINE_SANITIZE MATCHES "fuzzer-no-link")
    add_executable(fuzz_seek_index)
    target_link_libraries(fuzz_seek_index PRIVATE seek_index_target -fsanitize=fuzzer)
endif()

add_executable(seed_jpegs seed_jpegs.c)
target_include_directories(seed_jpegs PRIVATE ../c ../c/decode)
target_link_libraries(seed_jpegs PRIVATE test_pictures)
