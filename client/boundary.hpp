#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>

#include "copyplan.h"
#include "formats/request_fields.hpp"
#include "planner/model/strategy.hpp"

// What every function of the C interface does at its edge.
namespace copyplan::client {

// Makes the exception in flight this thread's last error.
copyplan_status report_exception();

template <class Body>
copyplan_status guarded(Body&& body) {
  try {
    body();
    return COPYPLAN_OK;
  } catch (...) {
    return report_exception();
  }
}

[[noreturn]] void refuse_null(const char* name);
[[noreturn]] void refuse_struct_size(const char* name, std::size_t given, std::size_t least);
[[noreturn]] void refuse_value(const char* name, std::int32_t value);
void refuse_unknown_members(const char* name, const void* given, std::size_t size, std::size_t known);

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) [[unlikely]]
    refuse_null(name);
  return pointer;
}

// Stores what `make` returns as a new handle, or null.
template <class Handle, class Make>
copyplan_status create(Handle** handle, Make&& make) {
  return guarded([&] {
    *required(handle, "the place for the new handle") = nullptr;
    *handle = make();
  });
}

// No struct that the library fills has grown. When one does, no more may be written than the caller has.
template <class Struct>
Struct& tagged_output(Struct* given, const char* name) {
  if (required(given, name)->struct_size < sizeof(Struct)) [[unlikely]] {
    refuse_struct_size(name, given->struct_size, sizeof(Struct));
  }
  return *given;
}

// A caller built against a later version is served unless it uses a member that this one lacks. One built
// against an earlier version has at least `first_size`, and the members that it lacks are zero.
template <class Struct>
Struct tagged_input(const Struct* given, const char* name, std::size_t first_size = sizeof(Struct)) {
  const std::size_t size = required(given, name)->struct_size;
  if (size < first_size) refuse_struct_size(name, size, first_size);
  if (size > sizeof(Struct)) refuse_unknown_members(name, given, size, sizeof(Struct));
  Struct known{};
  std::memcpy(&known, given, std::min(size, sizeof known));
  return known;
}

// The C constants have the values of the planner's enums.
template <Named Enum>
Enum enum_from(std::int32_t value, const char* name) {
  if (value < 0 || static_cast<std::size_t>(value) >= names_of(Enum{}).size()) refuse_value(name, value);
  return static_cast<Enum>(value);
}

inline std::string_view text_of(const char* text) { return text == nullptr ? "" : text; }

// The same text as name_of gives, as a C string and in constant time.
const char* strategy_name(Strategy strategy);

// Fills the members that candidates, answers and outcomes share.
template <class Struct>
void describe(const Choice& choice, Struct& out) {
  out.strategy = strategy_name(choice.strategy);
  out.allocation = static_cast<copyplan_allocation>(choice.strategy.allocation);
  out.transfer = static_cast<copyplan_transfer>(choice.strategy.transfer);
  out.threads = choice.threads;
  out.chunk_bytes = choice.chunk_bytes;
}

// The two forms of a request that the C interface takes. Both come out validated.
DeviceRequest read_request(const copyplan_request* given, SizeIs size);
DeviceRequest read_request(const char* json, SizeIs size);

}  // namespace copyplan::client
