add_library(fuzzing STATIC fuzzing.c)
target_link_libraries(fuzzing PUBLIC fl_stage_base)
add_library(fuzzing_wire STATIC messages.c)
target_link_libraries(fuzzing_wire PUBLIC fuzzing fl_protocol)
add_library(fuzzing_source STATIC datasets.c)
target_link_libraries(fuzzing_source PUBLIC fuzzing fl_dataset)

# fuzz_target(NAME library...): every build compiles NAME.c, so that it cannot rot, and that of
# scripts/fuzz links it with libFuzzer.
function(fuzz_target name)
    add_library(${name}_target OBJECT targets/${name}.c)
    target_include_directories(${name}_target PRIVATE .)
    target_link_libraries(${name}_target PUBLIC fuzzing ${ARGN})
    if(FEEDLINE_SANITIZE MATCHES "fuzzer-no-link")
        add_executable(fuzz_${name})
        target_link_libraries(fuzz_${name} PRIVATE ${name}_target ${ARGN} -fsanitize=fuzzer)
    endif()
endfunction()

fuzz_target(field_values fl_stages)
fuzz_target(grid fl_stages)
fuzz_target(label_list fuzzing_source)
fuzz_target(listing fuzzing_source)
fuzz_target(images fl_decode)
fuzz_target(recipe fl_inspect -Wl,--wrap=fl_file_read,--wrap=fl_csv_read_lines)
fuzz_target(replies fuzzing_wire fl_client)
fuzz_target(requests fuzzing_wire fl_server)
fuzz_target(seek_index fl_decode)
fuzz_target(shards fuzzing_source)
fuzz_target(state fl_client)

# Tracing the comparisons of every pixel would cost most of the time, and guide nothing.
if(FEEDLINE_SANITIZE MATCHES "fuzzer-no-link")
    target_compile_options(fl_kernels PRIVATE -fno-sanitize-coverage=trace-cmp)
endif()

add_executable(seed_jpegs seed_jpegs.c)
target_include_directories(seed_jpegs PRIVATE ../c ../c/stages/decode)
target_link_libraries(seed_jpegs PRIVATE test_images)
