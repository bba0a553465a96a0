#include "service/daemon/protocol/introspection.hpp"

namespace copyplan {
namespace {

constexpr std::string_view standard_interface = "org.varlink.service";
constexpr std::string_view standard_description = R"(# What every Varlink service offers.
interface org.varlink.service

method GetInfo() -> (vendor: string, product: string, version: string, url: string, interfaces: []string)

method GetInterfaceDescription(interface: string) -> (description: string)

error InterfaceNotFound (interface: string)
error MethodNotFound (method: string)
error MethodNotImplemented (method: string)
error InvalidParameter (parameter: string)
)";

void answer_description(const Json& parameters, const Caller& caller) {
  const auto named = parameters.find("interface");
  if (named == parameters.end() || !named->is_string()) {
    return caller.answer_error(
        error_text("org.varlink.service.InvalidParameter", {{"parameter", "interface"}}));
  }
  const auto& name = named->get_ref<const std::string&>();
  if (name != planner_interface && name != standard_interface) {
    return caller.answer_error(error_text("org.varlink.service.InterfaceNotFound", {{"interface", name}}));
  }
  caller.answer(
      reply_text({{"description", name == planner_interface ? std::string_view{planner_description()}
                                                            : standard_description}}));
}

}  // namespace

void answer_standard_call(const VarlinkCall& call, const Caller& caller) {
  if (call.method == "org.varlink.service.GetInfo") {
    return caller.answer(reply_text({{"vendor", "copyplan"},
                                     {"product", "copypland"},
                                     {"version", COPYPLAN_VERSION},
                                     {"url", ""},
                                     {"interfaces", Json::array({standard_interface, planner_interface})}}));
  }
  if (call.method == "org.varlink.service.GetInterfaceDescription") {
    return answer_description(call.parameters, caller);
  }
  const std::string interface = call.method.substr(0, call.method.rfind('.'));
  caller.answer_error(interface == planner_interface || interface == standard_interface
                          ? error_text("org.varlink.service.MethodNotFound", {{"method", call.method}})
                          : error_text("org.varlink.service.InterfaceNotFound", {{"interface", interface}}));
}

}  // namespace copyplan
