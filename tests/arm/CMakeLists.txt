feedline_import(digests libxxhash)
add_executable(digest_epochs digest_epochs.c)
target_link_libraries(digest_epochs PRIVATE libfeedline fl_kernels PkgConfig::digests)

# In a cross build, emulated/NAME runs that program under the emulator.
if(CMAKE_CROSSCOMPILING_EMULATOR)
    list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
    foreach(program digest_epochs feedline test_variants)
        file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/emulated/${program}
            CONTENT "#!/bin/sh\nexec '${emulator}' '$<TARGET_FILE:${program}>' \"$@\"\n"
            FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
    endforeach()
endif()
