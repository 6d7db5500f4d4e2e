# What `cmake --install` copies, and the Debian package that `cpack` makes of it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The library keeps the folder of the OpenBLAS that it was built with, whichever one the system prefers later.
file(RELATIVE_PATH command_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(weft PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(weft_command PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/${command_to_library}")
# Otherwise CMake pads the built files' search paths with empty entries, which stand for the working folder.
set_target_properties(weft weft_command PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS weft weft_command EXPORT weft INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY api/include/weft TYPE INCLUDE)

set(staged ${PROJECT_BINARY_DIR}/package)
write_basic_package_version_file(${staged}/weft-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT weft NAMESPACE weft:: FILE weft-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
install(FILES ${staged}/weft-config-version.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/weft)

file(RELATIVE_PATH library_to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/package/weft.pc.in ${staged}/weft.pc @ONLY)
install(FILES ${staged}/weft.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

configure_file(cmake/package/weft.1.in ${staged}/weft.1 @ONLY)
install(FILES ${staged}/weft.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES cmake/package/completion.sh DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME weft)
install(FILES README.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY configs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/weft/examples PATTERN runs EXCLUDE)
install(FILES launch/hostfile.example launch/slurm.sbatch DESTINATION ${CMAKE_INSTALL_DATADIR}/weft/examples)

if(WEFT_TOP_LEVEL)
    set(CPACK_GENERATOR DEB)
    set(CPACK_PACKAGE_CONTACT "The Weft authors")
    set(CPACK_PACKAGE_DESCRIPTION "Weft trains ONNX models on CPU clusters. It chooses how to cut a model across ranks,
and gives the result of one rank on any number. This package has the weft command,
the C library with its headers, the manual and example jobs.")
    set(CPACK_STRIP_FILES ON)
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SECTION science)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "openmpi-bin, libopenblas0-openmp")
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS dataset-fashion-mnist)
    include(CPack)
endif()
