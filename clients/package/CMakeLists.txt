# What `cmake --install` puts in a prefix, and the .deb that CPack makes of that.
include(CMakePackageConfigHelpers)

set(libraries libfeedline)
set(headers ../c/include/feedline.h)
if(FEEDLINE_HAS_CUDA)
    list(APPEND libraries libfeedline_cuda)
    list(APPEND headers ../c/include/feedline_cuda.h)
endif()
install(TARGETS feedline)
install(TARGETS ${libraries} EXPORT feedline INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${headers} TYPE INCLUDE)

# The library needs no other package's targets, so its export file is a whole package file.
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/feedline)
install(EXPORT feedline NAMESPACE feedline:: FILE feedlineConfig.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(feedlineConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/feedlineConfigVersion.cmake DESTINATION ${cmake_folder})

# Relative, so that it stays true under `cmake --install --prefix`.
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(feedline.pc.in feedline.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/feedline.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# This runs the command, which a cross build cannot, and a sanitizer's not on every kernel.
if(NOT CMAKE_CROSSCOMPILING AND NOT FEEDLINE_SANITIZE)
    add_custom_command(OUTPUT feedline.1.gz
        COMMAND awk -v program=$<TARGET_FILE:feedline> -f ${CMAKE_CURRENT_SOURCE_DIR}/manual.awk
                ${CMAKE_CURRENT_SOURCE_DIR}/feedline.1.in > feedline.1
        COMMAND gzip -9nf feedline.1
        DEPENDS feedline manual.awk feedline.1.in
        VERBATIM)
    add_custom_target(manual ALL DEPENDS feedline.1.gz)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/feedline.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

set(share ${CMAKE_INSTALL_DATADIR})
install(FILES completion/feedline.bash DESTINATION ${share}/bash-completion/completions RENAME feedline)
install(FILES completion/feedline.fish DESTINATION ${share}/fish/vendor_completions.d)
install(FILES completion/feedline.zsh DESTINATION ${share}/zsh/vendor-completions RENAME _feedline)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)

if(FEEDLINE_DEB_COPYRIGHT)
    add_subdirectory(debian)
endif()
