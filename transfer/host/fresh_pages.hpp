#pragma once

#include <optional>
#include <span>
#include <vector>

#include "transfer/host/pages.hpp"

namespace copyplan {

// How untouched memory gets huge pages, which are four times quicker to fault in.
enum class HugePages {
  by_advice,  // MADV_HUGEPAGE, which splits the mapping and stays on it.
  by_moving,  // From a mapping of our own, which leaves no trace. It takes Linux 6.8, and userfaultfd.
  // The same for private memory that other threads may be using. Their system calls must wait for the move
  // and not fail, which takes a privilege.
  by_moving_in_use,
};

// Gives pages to untouched memory that is about to be written whole, so they cost its owner no extra memory.
class FreshPages {
 public:
  FreshPages(std::span<std::byte> memory, HugePages way);
  FreshPages(const FreshPages&) = delete;
  FreshPages& operator=(const FreshPages&) = delete;
  ~FreshPages();

  // What to touch first, in parts that each suit one thread. Empty if the copy may as well fault for itself.
  std::span<const std::span<std::byte>> parts() const { return parts_; }
  // Once all parts are touched, and before the memory is written. Whatever fails is left to ordinary faults.
  void install();

 private:
  bool prepare_move(bool in_use);

  std::span<std::byte> inside_;              // The whole huge pages of the memory.
  std::vector<std::span<std::byte>> empty_;  // The runs of them that own_ has pages for.
  std::optional<Mapping> own_;
  int mover_ = -1;
  std::vector<std::span<std::byte>> parts_;
};

}  // namespace copyplan
