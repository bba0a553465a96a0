#pragma once

#include <filesystem>
#include <functional>

#include "ipc/server.hpp"

namespace copyplan {

// Calls `noticed` on the event loop soon after a file is deleted or renamed in a watched folder. It costs an
// idle daemon no time. Where the system has no watch to spare, it never calls.
class DeletionWatch {
 public:
  DeletionWatch(Server& server, std::function<void()> noticed);

  // From any thread. It has to be repeated for a folder that was deleted and made again.
  void watch_folder_of(const std::filesystem::path& file) const;

 private:
  int inotify_ = -1;  // `events_` owns it.
  Server::Registration events_;
  Server::Registration delay_;
};

}  // namespace copyplan
