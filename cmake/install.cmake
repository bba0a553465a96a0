# Components: library, development, command, daemon; and wheel, which is installed only by name.
include(CMakePackageConfigHelpers)

install(TARGETS copyplan_client EXPORT copyplan
  LIBRARY COMPONENT library NAMELINK_COMPONENT development)
install(FILES client/include/copyplan.h client/include/copyplan.hpp TYPE INCLUDE COMPONENT development)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/copyplan)
install(EXPORT copyplan NAMESPACE copyplan:: FILE copyplan-config.cmake DESTINATION ${package_folder}
  COMPONENT development)
write_basic_package_version_file(copyplan-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/copyplan-config-version.cmake DESTINATION ${package_folder}
  COMPONENT development)

# Relative to the .pc file, so that it holds for any `cmake --install --prefix`.
file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(client/copyplan.pc.in copyplan.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/copyplan.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
  COMPONENT development)

install(TARGETS copyplan RUNTIME COMPONENT command)
install(TARGETS copyplan-worker RUNTIME DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/copyplan COMPONENT command)
install(TARGETS copyplan_run copyplan_record copyplan_reroute LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/copyplan COMPONENT command)
install(TARGETS copypland RUNTIME COMPONENT daemon)

# The wheel is a prefix of its own, inside the Python package.
add_custom_target(copyplan_wheel_contents)
add_dependencies(copyplan_wheel_contents copyplan_launcher copyplan_client copyplan copyplan-worker copyplan_run copyplan_record copyplan_reroute)
set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:copyplan_client> DESTINATION lib RENAME libcopyplan.so.1 ${in_wheel})
install(PROGRAMS $<TARGET_FILE:copyplan_run> $<TARGET_FILE:copyplan_record> $<TARGET_FILE:copyplan_reroute> DESTINATION lib ${in_wheel})
install(PROGRAMS $<TARGET_FILE:copyplan> DESTINATION bin ${in_wheel})
install(PROGRAMS $<TARGET_FILE:copyplan-worker> DESTINATION libexec/copyplan ${in_wheel})
if(SKBUILD_SCRIPTS_DIR)
  install(PROGRAMS $<TARGET_FILE:copyplan_launcher> DESTINATION ${SKBUILD_SCRIPTS_DIR} ${in_wheel})
endif()

# A release has other projects' code linked in, whose licences must go with it.
if(COPYPLAN_NOTICES)
  install(FILES ${COPYPLAN_NOTICES} TYPE DOC COMPONENT library)
  install(FILES ${COPYPLAN_NOTICES} DESTINATION . ${in_wheel})
endif()
