#include "service/daemon/deletion_watch.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <utility>

namespace copyplan {
namespace {

// A file that came back at once would fail an `rm -r` that is under way.
constexpr Seconds grace{0.1};

}  // namespace

DeletionWatch::DeletionWatch(Server& server, std::function<void()> noticed)
    : inotify_{inotify_init1(IN_NONBLOCK | IN_CLOEXEC)} {
  if (inotify_ < 0) return;
  events_ =
      server.when_readable(FileDescriptor{inotify_}, [this, &server, noticed = std::move(noticed)](int file) {
        std::array<char, 4096> events{};
        while (read(file, events.data(), events.size()) > 0) continue;
        if (delay_) return;
        delay_ = server.after(grace, [this, noticed] {
          delay_.reset();
          noticed();
        });
      });
}

void DeletionWatch::watch_folder_of(const std::filesystem::path& file) const {
  const auto folder = file.has_parent_path() ? file.parent_path() : ".";
  inotify_add_watch(inotify_, folder.c_str(), IN_DELETE | IN_MOVE | IN_MOVE_SELF);
}

}  // namespace copyplan
