#pragma once

#include <stdexcept>
#include <string>

namespace copyplan {

// The values are the programs' exit codes.
enum class Failure { failed = 1, bad_input, unreachable, not_permitted, no_such_device, not_ready };

// Its message names the cause and the place, and is fit to show to a user.
class Exception : public std::runtime_error {
 public:
  Exception(Failure failure, const std::string& message) : std::runtime_error{message}, failure_{failure} {}
  Failure failure() const { return failure_; }

 private:
  Failure failure_;
};

}  // namespace copyplan
