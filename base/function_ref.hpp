#pragma once

#include <type_traits>

namespace copyplan {

template <class Signature>
class FunctionRef;

// A view of a callable, which must outlive it. It needs neither the heap nor the C++ runtime.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
  requires(!std::is_same_v<Callable, FunctionRef>)
      FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor)
      : callable_{&callable}, call_{[](const void* given, Arguments... arguments) -> Result {
          return (*static_cast<const Callable*>(given))(arguments...);
        }} {}

  Result operator()(Arguments... arguments) const { return call_(callable_, arguments...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace copyplan
