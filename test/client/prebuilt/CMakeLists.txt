# Lets pip pack a wheel from the finished build in BUILT, so that the tests need not compile everything twice.
cmake_minimum_required(VERSION 3.22)
project(copyplan_prebuilt LANGUAGES NONE)
add_custom_target(copyplan_wheel_contents)
install(SCRIPT ${BUILT}/cmake_install.cmake COMPONENT wheel)
install(PROGRAMS ${BUILT}/launcher/copyplan_launcher DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME copyplan COMPONENT wheel)
