set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS org.copyplan.planner.varlink)
file(READ org.copyplan.planner.varlink description)
configure_file(description.cpp.in description.cpp @ONLY)

copyplan_library(ipc
  SOURCES remote.cpp
          ${CMAKE_CURRENT_BINARY_DIR}/description.cpp
  PUBLIC copyplan_formats copyplan_planner)

# Apart, so that clients are built without Asio.
find_package(Boost 1.74 CONFIG REQUIRED)
copyplan_library(ipc_server
  SOURCES listeners.cpp server.cpp
  PUBLIC copyplan_ipc
  PRIVATE Boost::headers Threads::Threads)
