#pragma once

#include <optional>
#include <string>

namespace copyplan {

// What an admin says that a node must have.
struct Expectations {
  std::optional<int> gpus;
  std::optional<double> min_bytes_per_second;  // Of large pinned copies, each way.
  std::string reference;                       // The path of a sound node's export. Empty if there is none.
  bool operator==(const Expectations&) const = default;
};

}  // namespace copyplan
