#pragma once

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "intercept/preload/symbols.hpp"

namespace copyplan::intercept::opencl {

// An unordered list of plain values for any number of threads, without the C++ runtime. It is never freed.
template <class Item>
class SharedList {
 public:
  // Without memory the item is dropped, so nothing but speed may depend on it.
  void add(const Item& item) {
    const ErrnoGuard keep_errno;
    pthread_mutex_lock(&mutex_);
    if (count_ == room_) grow();
    if (count_ < room_) items_[count_++] = item;
    pthread_mutex_unlock(&mutex_);
  }

  std::optional<Item> take(auto wanted) { return find(wanted, true); }

  std::optional<Item> find(auto wanted, bool remove = false) {
    pthread_mutex_lock(&mutex_);
    Item* const item = std::find_if(items_, items_ + count_, wanted);
    const auto found = item != items_ + count_ ? std::optional{*item} : std::nullopt;
    if (found && remove) *item = items_[--count_];
    pthread_mutex_unlock(&mutex_);
    return found;
  }

 private:
  void grow() {
    const std::size_t room = 2 * room_ + 16;
    void* const grown = std::realloc(items_, room * sizeof(Item));
    if (!grown) return;
    items_ = static_cast<Item*>(grown);
    room_ = room;
  }

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  Item* items_ = nullptr;
  std::size_t count_ = 0;
  std::size_t room_ = 0;
};

}  // namespace copyplan::intercept::opencl
