#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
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

// Throws bad_input.
VarlinkCall parse_call(std::string_view frame);

// Throws the Error that an error reply stands for.
VarlinkReply parse_reply(std::string_view frame);

std::string call_text(std::string_view method, const Json& parameters, bool more);
std::string reply_text(const Json& parameters, bool continues = false);
std::string error_text(std::string_view name, const Json& parameters);
std::string error_text(const Exception& error);
std::string limit_text(std::string_view message);

}  // namespace copyplan
