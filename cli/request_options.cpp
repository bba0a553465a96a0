#include "cli/verb.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/parse.hpp"
#include "cli/render/output.hpp"

namespace copyplan::cli {
namespace {

std::string option_name(const RequestField& field) {
  std::string name = fmt::format("--{}", field.key);
  std::ranges::replace(name, '_', '-');
  return name;
}

}  // namespace

Option size_operand() {
  return {.name = "SIZE",
          .help =
              "The whole payload. 15MB and 15e6 are decimal; 15MiB and 15M are binary; '2560*1440*3' is "
              "arithmetic; 1x17x80x64 is a shape, and needs --dtype.",
          .required = true,
          .repeats = true};
}

Option device_option(std::string_view help) { return {"--device", "D", help}; }

std::vector<Option> with_request_options(std::vector<Option> own) {
  own.push_back({"--dtype",
                 "TYPE",
                 "Sizes count elements of this type, such as float32 or uint8.",
                 {"float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8"}});
  own.push_back(
      device_option("Such as cuda:0, opencl:1, a UUID or a PCI address. By default the first CUDA GPU, else "
                    "the first OpenCL GPU, else any device."));
  for (const RequestField& field : request_fields()) {
    own.push_back({option_name(field), field.placeholder, field.help, field.choices()});
    own.back().repeats = field.varlink_type.starts_with("[]");
  }
  return own;
}

PlanRequest read_request(const Arguments& arguments) {
  arguments.parsed("--dtype", parse_dtype_bits);  // So that a wrong type is not blamed on the size.
  PlanRequest request;
  if (arguments.has("SIZE"))
    request.bytes = parse_size(joined(arguments.all("SIZE"), " "), arguments.text("--dtype"));
  for (const RequestField& field : request_fields()) {
    arguments.parse_each(option_name(field), [&](std::string_view text) { field.parse(text, request); });
  }
  if (arguments.has("SIZE")) {
    validate(request);
  } else {
    validate_without_size(request);
  }
  return request;
}

std::string spell_request(const PlanRequest& request) {
  std::string text = std::to_string(request.bytes);
  for (const RequestField& field : request_fields()) {
    for (const std::string& value : field.spell(request))
      text += fmt::format(" {} {}", option_name(field), value);
  }
  return text;
}

}  // namespace copyplan::cli
