#pragma once

#include <optional>
#include <string>

#include "base/error.hpp"

namespace copyplan {

// How an action ended.
struct Ending {
  std::optional<Failure> failure;
  std::string message;

  bool is(Failure expected, std::string_view words) const {
    return failure == expected && message.find(words) != std::string::npos;
  }
};

template <class Action>
Ending ending_of(Action action) {
  try {
    action();
    return {};
  } catch (const Exception& error) {
    return {error.failure(), error.what()};
  }
}

}  // namespace copyplan

#define CHECK_FAILS(expression, failure, words)                 \
  do {                                                          \
    const auto ending = ending_of([&] { (void)(expression); }); \
    CHECK_MESSAGE(ending.is(failure, words), ending.message);   \
  } while (false)
