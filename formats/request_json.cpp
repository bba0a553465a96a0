#include "formats/request_json.hpp"

#include "base/parse.hpp"
#include "formats/model_members.hpp"
#include "formats/request_fields.hpp"

namespace copyplan {
namespace {

DeviceRequest read_question(const Field& field, SizeIs size) {
  std::vector<std::string_view> keys{"bytes", "dtype", "device"};
  for (const RequestField& known : request_fields()) keys.push_back(known.key);
  field.allow_only(keys, "key");

  DeviceRequest question;
  const auto dtype = field.find("dtype");
  if (dtype) dtype->parsed(parse_dtype_bits);  // So that a wrong type is not blamed on the size.
  if (const auto bytes = field.find("bytes"))
    question.request.bytes = read_size(*bytes, field.text_or_empty("dtype"));
  add_dtype_note(question.notes, field.text_or_empty("dtype"));
  question.device = field.text_or_empty("device");
  for (const RequestField& known : request_fields()) {
    if (const auto member = field.find(known.key)) known.read(*member, question.request);
  }
  if (question.request.bytes > 0) {
    validate(question.request);
  } else if (size == SizeIs::optional) {
    validate_without_size(question.request);
  } else {
    field.refuse("\"bytes\" is missing: a request needs its size");
  }
  return question;
}

}  // namespace

void members(MemberWriter& out, const PlanRequest& request) {
  out.member_unless("bytes", request.bytes, 0);
  for (const RequestField& field : request_fields()) field.write(out, field.key, request);
}

bool read_value(const Field& field, PlanRequest& request, const MemberRule& /*rule*/) {
  request = read_question(field, SizeIs::required).request;
  return true;
}

DeviceRequest question_from_json(const Json& json, SizeIs size) { return read_question(Field{json}, size); }
Json request_to_json(const PlanRequest& request) { return json_of(request); }

}  // namespace copyplan
