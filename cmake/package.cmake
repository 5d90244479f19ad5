# What `cmake --install` and the Debian package hold.
include(GNUInstallDirs)
find_program(GZIP gzip REQUIRED)

set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(made ${PROJECT_BINARY_DIR}/packaging)
file(MAKE_DIRECTORY ${made})

install(TARGETS patchfsd sitectl patchfs-sim)

foreach(page patchfsd.1 sitectl.1 patchfs-sim.1)
  configure_file(${packaging}/man/${page} ${made}/${page} @ONLY)
  execute_process(COMMAND ${GZIP} --best --no-name --force ${made}/${page} COMMAND_ERROR_IS_FATAL ANY)
  install(FILES ${made}/${page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endforeach()

# The prefix is known only now.
install(CODE "
  set(bindir \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}\")
  configure_file([[${packaging}/patchfs@.service]] [[${made}/patchfs@.service]] @ONLY)")
install(FILES ${made}/patchfs@.service DESTINATION lib/systemd/system)

foreach(program patchfsd sitectl)
  install(FILES ${packaging}/completion.bash RENAME ${program}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()
install(FILES README.md ${packaging}/alerts.yml DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The PatchFS project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "one filesystem, writable at every site")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "PatchFS is mounted at local speed at every site of an organisation, across
slow links and through partitions. Conflicts resolve themselves and destroy
nothing. Names and contents are encrypted on disk and on the wire.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS fuse3)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${packaging}/debian/postinst)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
