#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <utility>

#include "formats/json.hpp"
#include "formats/request_json.hpp"
#include "service/daemon/protocol/advisor_cache.hpp"
#include "service/daemon/protocol/long_calls.hpp"

namespace copyplan {

struct VarlinkCall;

struct AccessRules {
  Limits limits;
  std::string admin_group_name;
  std::optional<gid_t> admin_group;
};

// Throws bad_input if the admin group does not exist.
AccessRules access_rules(const Settings& settings);

enum class Notice { reload, feature_file };

// org.copyplan.planner, on the event loop's thread.
class PlannerProtocol final : public WireProtocol {
 public:
  PlannerProtocol(Server& server, Supervisor& supervisor, WorkQueue& queue, AccessRules rules);

  void set_rules(AccessRules rules) { rules_ = std::move(rules); }
  // Empty text withdraws it. Returns whether it has changed.
  bool set_notice(Notice topic, const std::string& text) {
    return std::exchange(notices_[topic], text) != text;
  }
  void overview_changed();

  // With the counts and the notices that only the protocol knows.
  Status status(const Overview& overview) const;

  std::string_view delimiter() const override;
  PeerLimits limits_for(const Peer& peer) const override;
  void connected() override { ++counters_.connections; }
  std::string refusal(std::string_view why) override;
  void handle(std::string_view message, const std::shared_ptr<ClientSession>& session) override;

 private:
  void dispatch(VarlinkCall& call, Caller caller);
  void plan(Json& parameters, const Caller& caller);
  void answer_plan(const Advisor& advisor, const DeviceRequest& question, const Caller& caller);
  void get_status(Json& parameters, const Caller& caller);
  void list_devices(Json& parameters, const Caller& caller);
  void get_profile(Json& parameters, const Caller& caller);
  void get_history(Json& parameters, const Caller& caller);
  void wait(Json& parameters, const Caller& caller);
  void probe(Json& parameters, const Caller& caller);
  void import_profiles(Json& parameters, const Caller& caller);

  bool is_admin(const Peer& peer) const;
  void require_admin(const Caller& caller, const char* action) const;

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
