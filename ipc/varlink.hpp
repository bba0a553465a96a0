#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "formats/field.hpp"
#include "formats/json.hpp"
#include "ipc/frames.hpp"

// Varlink's envelopes. The text that these return ends with the NUL.
namespace copyplan {

inline constexpr std::string_view planner_interface = "org.copyplan.planner";

// The text of org.copyplan.planner.varlink, with the fields of a request filled in.
std::string planner_description();

struct VarlinkCall {
  std::string method;  // With its interface.
  Json parameters;     // Always an object.
  bool more = false;
  bool oneway = false;
};

struct VarlinkReply {
  Json parameters = Json::object();
  bool continues = false;
};

inline Json take_parameters(Json& envelope) {
  const auto found = envelope.find("parameters");
  if (found == envelope.end() || found->is_null()) return Json::object();
  if (!found->is_object()) throw Exception{Failure::bad_input, "\"parameters\" must be an object"};
  return std::move(*found);
}

// Throws bad_input.
inline VarlinkCall parse_call(std::string_view frame) {
  Json envelope = parse_json(frame, {.max_size = max_message_bytes});
  const auto method = envelope.find("method");
  if (method == envelope.end() || !method->is_string()) {
    throw Exception{Failure::bad_input, "a call must be a JSON object with the name of a \"method\""};
  }
  return {.method = std::move(method->get_ref<std::string&>()),
          .parameters = take_parameters(envelope),
          .more = Field{envelope}.flag("more"),
          .oneway = Field{envelope}.flag("oneway")};
}

// In the order of Failure. A daemon is never unreachable by its own account, so that place is taken by the
// error after which it hangs up.
inline constexpr auto error_names =
    spelled("Failed", "BadInput", "LimitExceeded", "NotPermitted", "NoSuchDevice", "NotReady");

inline std::string qualified(std::string_view name) { return fmt::format("{}.{}", planner_interface, name); }

inline Exception error_of(const std::string& name, const Json& parameters) {
  const auto message = parameters.find("message");
  for (std::size_t i = 0; i < error_names.size(); ++i) {
    if (name == qualified(error_names[i]) && message != parameters.end() && message->is_string()) {
      return {static_cast<Failure>(i + 1), printable(message->get_ref<const std::string&>())};
    }
  }
  return {Failure::failed, fmt::format("the daemon answered {} {}", printable(name), dump_json(parameters))};
}

// Throws the Error that an error reply stands for.
inline VarlinkReply parse_reply(std::string_view frame) {
  Json error;
  VarlinkReply reply;
  try {
    Json envelope = parse_json(frame, {.max_size = max_message_bytes});
    if (!envelope.is_object()) throw Exception{Failure::bad_input, "it is no JSON object"};
    error = envelope.value("error", Json{});
    reply.parameters = take_parameters(envelope);
    reply.continues = Field{envelope}.flag("continues");
  } catch (const Exception& fault) {
    throw Exception{Failure::unreachable,
                    fmt::format("the answer on the socket is not Varlink: {}", fault.what())};
  }
  if (error.is_string()) throw error_of(error.get<std::string>(), reply.parameters);
  return reply;
}

inline std::string call_text(std::string_view method, const Json& parameters, bool more) {
  return fmt::format(R"({{"method":"{}","parameters":{}{}}})", qualified(method), dump_json(parameters),
                     more ? R"(,"more":true)" : "") +
         '\0';
}

inline std::string reply_text(const Json& parameters, bool continues = false) {
  return fmt::format(R"({{"parameters":{}{}}})", dump_json(parameters),
                     continues ? R"(,"continues":true)" : "") +
         '\0';
}

inline std::string error_text(std::string_view name, const Json& parameters) {
  return dump_json({{"error", name}, {"parameters", parameters}}) + '\0';
}

inline std::string error_text(const Exception& error) {
  const Failure failure = error.failure() == Failure::unreachable ? Failure::failed : error.failure();
  return error_text(qualified(error_names[static_cast<std::size_t>(failure) - 1]),
                    {{"message", error.what()}});
}

inline std::string limit_text(std::string_view message) {
  return error_text(qualified("LimitExceeded"), {{"message", message}});
}

}  // namespace copyplan
