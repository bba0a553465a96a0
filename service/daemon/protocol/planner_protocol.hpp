#pragma once

#include <unistd.h>

#include <atomic>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/words.hpp"
#include "config/settings.hpp"
#include "formats/field.hpp"
#include "formats/json.hpp"
#include "formats/plan_json.hpp"
#include "formats/request_fields.hpp"
#include "ipc/frames.hpp"
#include "ipc/service_json.hpp"
#include "service/daemon/log.hpp"
#include "service/daemon/protocol/advisor_cache.hpp"
#include "service/daemon/protocol/caller.hpp"
#include "service/daemon/protocol/long_calls.hpp"

namespace copyplan {

struct AccessRules {
  Limits limits;
  std::string admin_group_name;
  bool admins_in_containers = false;
  std::optional<gid_t> admin_group;
};

// Throws bad_input if the admin group does not exist.
inline AccessRules access_rules(const Settings& settings) {
  AccessRules rules{settings.limits, settings.admin_group, settings.admins_in_containers};
  if (!settings.admin_group.empty()) rules.admin_group = admin_group_id(settings.admin_group);
  return rules;
}

enum class Notice { reload, feature_file };

// A longer message is parsed off the event loop.
inline constexpr std::size_t short_message_bytes = 2 * KiB;

inline Field checked(const Json& parameters, std::initializer_list<std::string_view> known) {
  const Field given{parameters};
  given.allow_only(known, "parameter");
  return given;
}

// org.copyplan.planner, on the event loop's thread.
class PlannerProtocol final : public WireProtocol {
 public:
  PlannerProtocol(Server& server, Supervisor& supervisor, WorkQueue& queue, AccessRules rules)
      : server_{server},
        supervisor_{supervisor},
        queue_{queue},
        rules_{std::move(rules)},
        long_calls_{server, supervisor, [this] { return status(*supervisor_.overview()); }} {}

  void set_rules(AccessRules rules) { rules_ = std::move(rules); }
  // Empty text withdraws it. Returns whether it has changed.
  bool set_notice(Notice topic, const std::string& text) {
    return std::exchange(notices_[topic], text) != text;
  }

  void overview_changed() {
    const auto overview = supervisor_.overview();
    advisors_.keep_only(overview->snapshots);
    std::erase_if(profile_replies_, [&](const auto& entry) {
      return std::ranges::count(overview->snapshots, entry.first, &Snapshot::generation) == 0;
    });
    long_calls_.review();
  }

  // With the counts and the notices that only the protocol knows.
  Status status(const Overview& overview) const {
    Status status = overview.status;
    const Counters probing = std::exchange(status.counters, counters_);
    status.counters.probes = probing.probes;
    status.counters.failed_probes = probing.failed_probes;
    for (const auto& [topic, text] : notices_) {
      if (!text.empty()) status.notices.push_back(text);
    }
    return status;
  }

  std::string_view delimiter() const override { return varlink_delimiter; }

  PeerLimits limits_for(const Peer& peer) const override {
    const bool admin = is_admin(peer);
    return {admin ? max_message_bytes : max_call_bytes, rules_.limits.connections_per_user,
            rules_.limits.idle_timeout, admin};
  }

  void connected() override { ++counters_.connections; }

  std::string refusal(std::string_view why) override {
    ++counters_.refused_connections;
    return limit_text(why);
  }

  void handle(std::string_view message, const std::shared_ptr<ClientSession>& session) override {
    ++counters_.requests;
    const Caller caller{session, &counters_};
    if (message.size() > short_message_bytes) {
      return answer_later(server_, queue_, caller,
                          [this, caller, text = std::string{message}]() -> Continuation {
                            return [this, caller, call = std::make_shared<VarlinkCall>(parse_call(text))] {
                              dispatch(*call, caller);
                            };
                          });
    }
    try {
      VarlinkCall call = parse_call(message);
      dispatch(call, caller);
    } catch (const std::exception& error) {
      caller.refuse(error);
    }
  }

 private:
  void dispatch(VarlinkCall& call, Caller caller) {
    using Method = void (PlannerProtocol::*)(Json&, const Caller&);
    static constexpr std::pair<std::string_view, Method> methods[] = {
        {".Plan", &PlannerProtocol::plan},
        {".GetProfile", &PlannerProtocol::get_profile},
        {".GetAbsentProfile", &PlannerProtocol::get_absent_profile},
        {".GetStatus", &PlannerProtocol::get_status},
        {".ListDevices", &PlannerProtocol::list_devices},
        {".GetHistory", &PlannerProtocol::get_history},
        {".Wait", &PlannerProtocol::wait},
        {".Probe", &PlannerProtocol::probe},
        {".Import", &PlannerProtocol::import_profiles},
    };
    caller.more = call.more;
    caller.oneway = call.oneway;
    try {
      const std::string_view name = call.method;
      for (const auto& [suffix, method] : methods) {
        if (name.starts_with(planner_interface) && name.substr(planner_interface.size()) == suffix) {
          return (this->*method)(call.parameters, caller);
        }
      }
      answer_standard_call(call, caller);
    } catch (const std::exception& error) {
      caller.refuse(error);
    }
  }

  void plan(Json& parameters, const Caller& caller) {
    const DeviceRequest question = question_from_json(parameters);
    const auto overview = supervisor_.overview();
    const Snapshot& snapshot = overview->snapshot(question.device);
    if (const Advisor* advisor = advisors_.find(snapshot.generation, question.request)) {
      return answer_plan(*advisor, question, caller);
    }
    answer_later(server_, queue_, caller, [this, caller, snapshot, question]() -> Continuation {
      return [this, caller, question, generation = snapshot.generation,
              advisor = Advisor{snapshot.served, question.request}] {
        advisors_.insert(generation, question.request, advisor);
        answer_plan(advisor, question, caller);
      };
    });
  }

  void answer_plan(const Advisor& advisor, const DeviceRequest& question, const Caller& caller) {
    const TransferPlan plan = advisor.plan(question.request.bytes);
    ++counters_.plans;
    if (!caller.oneway) {
      std::string& output = caller.session->output();
      output += R"({"parameters":)";
      output += dump_json(plan_to_json(plan));
      output.append("}\0", 2);
    }
    caller.session->finish();
  }

  void get_status(Json& parameters, const Caller& caller) {
    checked(parameters, {});
    caller.answer(reply_text({{"status", service_status_to_json(status(*supervisor_.overview()))}}));
  }

  void list_devices(Json& parameters, const Caller& caller) {
    checked(parameters, {});
    const auto overview = supervisor_.overview();
    if (overview->devices.empty() && overview->status.discovering) {
      throw Exception{Failure::not_ready, overview->awaited()};
    }
    caller.answer(reply_text({{"devices", json_of(overview->devices, all_digits)}}));
  }

  void get_profile(Json& parameters, const Caller& caller) {
    const Field given = checked(parameters, {"device", "known_generation"});
    const auto generation = given.find("known_generation");
    const std::uint64_t known = generation ? generation->whole(0, UINT64_MAX) : 0;
    const Snapshot snapshot = supervisor_.overview()->snapshot(given.text_or_empty("device"));
    if (snapshot.generation == known) return caller.answer(reply_text({{"generation", known}}));
    auto& reply = profile_replies_[snapshot.generation];
    if (!reply) reply = std::make_shared<ProfileReply>();
    if (reply->written) return caller.answer({reply, &reply->text});
    answer_later(server_, queue_, caller, [caller, snapshot, reply]() -> Continuation {
      if (!reply->written) {
        reply->text = fmt::format(R"({{"parameters":{{"generation":{},"profile":{}}}}}{})",
                                  snapshot.generation, dump_json(served_to_json(*snapshot.served)), '\0');
        reply->text.shrink_to_fit();
        reply->written = true;
      }
      return [caller, reply] { caller.answer({reply, &reply->text}); };
    });
  }

  void get_absent_profile(Json& parameters, const Caller& caller) {
    const std::string device = checked(parameters, {"device"}).text_or_empty("device");
    answer_later(server_, queue_, caller, [this, caller, device]() -> Continuation {
      Json found = Json::object();
      if (const auto served = supervisor_.absent_profile(device)) found["profile"] = served_to_json(*served);
      return [caller, reply = reply_text(found)] { caller.answer(reply); };
    });
  }

  void get_history(Json& parameters, const Caller& caller) {
    const std::string device = checked(parameters, {"device"}).text_or_empty("device");
    answer_later(server_, queue_, caller, [this, caller, device]() -> Continuation {
      // Only the overview knows that the devices are still being looked for.
      if (!supervisor_.absent_profile(device)) supervisor_.overview()->select(device);
      const Json history = json_of(supervisor_.history(device), all_digits);
      return [caller, reply = reply_text({{"history", history}})] { caller.answer(reply); };
    });
  }

  void wait(Json& parameters, const Caller& caller) {
    constexpr double as_good_as_never = 1e9;
    const auto timeout = checked(parameters, {"timeout"}).find("timeout");
    if (!timeout) return long_calls_.wait(caller, std::nullopt);
    long_calls_.wait(caller, Seconds{std::min(timeout->number(0, HUGE_VAL), as_good_as_never)});
  }

  void probe(Json& parameters, const Caller& caller) {
    require_admin(caller, "order a probe");
    const Field given = checked(parameters, {"device", "effort", "force"});
    ProbeOrder order{.device = given.text_or_empty("device"), .force = given.flag("force")};
    if (const std::string effort = given.text_or_empty("effort"); !effort.empty()) {
      order.effort = parse_named<Effort>("effort", effort);
    }
    log_line(Severity::info, fmt::format("user {} ordered a {}probe of {}", caller.session->peer().user,
                                         order.force ? "forced " : "",
                                         order.device.empty() ? "every device" : in_quotes(order.device)));
    long_calls_.probe(caller, std::move(order));
  }

  void import_profiles(Json& parameters, const Caller& caller) {
    require_admin(caller, "import profiles");
    const auto kept = std::make_shared<const Json>(std::move(parameters));
    answer_later(server_, queue_, caller, [this, caller, kept]() -> Continuation {
      const Field given = checked(*kept, {"profiles", "device", "force"});
      std::vector<Profile> profiles;
      profiles.reserve(given["profiles"].length(SIZE_MAX));
      for (const Json& profile : kept->at("profiles")) profiles.push_back(profile_from_json(profile));
      const auto devices =
          supervisor_.import_profiles(profiles, {given.text_or_empty("device"), given.flag("force")});
      return
          [caller, reply = reply_text({{"devices", json_of(devices, all_digits)}})] { caller.answer(reply); };
    });
  }

  // Root in a container can take any user and group, so there credentials prove nothing.
  bool is_admin(const Peer& peer) const {
    return has_admin_credentials(peer) && (peer.in_our_pid_namespace || rules_.admins_in_containers);
  }

  bool has_admin_credentials(const Peer& peer) const {
    return peer.user == 0 || peer.user == geteuid() ||
           (rules_.admin_group && std::ranges::count(peer.groups, *rules_.admin_group) != 0);
  }

  void require_admin(const Caller& caller, const char* action) const {
    if (is_admin(caller.session->peer())) return;
    if (has_admin_credentials(caller.session->peer())) {
      throw Exception{Failure::not_permitted,
                      fmt::format("a caller in another container than the daemon may not {}, unless the "
                                  "daemon's configuration sets admins_in_containers",
                                  action)};
    }
    throw Exception{Failure::not_permitted,
                    rules_.admin_group ? fmt::format("only root, the daemon's user and the group {} may {}",
                                                     in_quotes(rules_.admin_group_name), action)
                                       : fmt::format("only root and the daemon's user may {}", action)};
  }

  // The reply to GetProfile, written once for all who ask.
  struct ProfileReply {
    std::atomic<bool> written = false;
    std::string text;
  };

  Server& server_;
  Supervisor& supervisor_;
  WorkQueue& queue_;
  AccessRules rules_;
  std::map<Notice, std::string> notices_;
  Counters counters_;
  AdvisorCache advisors_;
  std::map<std::uint64_t, std::shared_ptr<ProfileReply>> profile_replies_;  // By generation.
  LongCalls long_calls_;
};

}  // namespace copyplan
