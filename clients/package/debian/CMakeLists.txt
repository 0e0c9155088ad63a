# What only the .deb holds, and its description for CPack.
install(FILES feedline.service DESTINATION /lib/systemd/system)
install(FILES feedline.sysusers DESTINATION lib/sysusers.d RENAME feedline.conf)
install(FILES feedline.default DESTINATION /etc/default RENAME feedline)
install(FILES ${FEEDLINE_DEB_COPYRIGHT} TYPE DOC RENAME copyright)
install(FILES lintian-overrides DESTINATION ${CMAKE_INSTALL_DATADIR}/lintian/overrides RENAME feedline)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
    GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The Feedline project" CACHE STRING "NAME <ADDRESS>, for the .deb")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "\
Feedline decodes, augments and batches images by a YAML recipe, and serves the
batches to the trainers of vision models. This package holds the command, its
systemd unit, and the C client library with its header.")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates) # for datasets over HTTPS
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libpangocairo-1.0-0, fonts-noto-core") # for text in previews
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
