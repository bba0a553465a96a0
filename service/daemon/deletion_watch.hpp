#pragma once

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <functional>
#include <utility>

#include "ipc/server.hpp"

namespace copyplan {

// Calls `noticed` on the event loop soon after a file is deleted or renamed in a watched folder. It costs an
// idle daemon no time. Where the system has no watch to spare, it never calls.
class DeletionWatch {
 public:
  DeletionWatch(Server& server, std::function<void()> noticed)
      : inotify_{inotify_init1(IN_NONBLOCK | IN_CLOEXEC)} {
    if (inotify_ < 0) return;
    events_ = server.when_readable(FileDescriptor{inotify_},
                                   [this, &server, noticed = std::move(noticed)](int file) {
                                     std::array<char, 4096> events{};
                                     while (read(file, events.data(), events.size()) > 0) continue;
                                     if (delay_) return;
                                     delay_ = server.after(grace, [this, noticed] {
                                       delay_.reset();
                                       noticed();
                                     });
                                   });
  }

  // From any thread. It has to be repeated for a folder that was deleted and made again.
  void watch_folder_of(const std::filesystem::path& file) const {
    const auto folder = file.has_parent_path() ? file.parent_path() : ".";
    inotify_add_watch(inotify_, folder.c_str(), IN_DELETE | IN_MOVE | IN_MOVE_SELF);
  }

 private:
  // A file that came back at once would fail an `rm -r` that is under way.
  static constexpr Seconds grace{0.1};

  int inotify_ = -1;  // `events_` owns it.
  Server::Registration events_;
  Server::Registration delay_;
};

}  // namespace copyplan
