#include "ipc/remote.hpp"

#include <unistd.h>

#include <fstream>
#include <sstream>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ipc/connection.hpp"
#include "ipc/service_json.hpp"
#include "ipc/varlink.hpp"

namespace copyplan {
namespace {

Json about_device(std::string_view selector) {
  return selector.empty() ? Json::object() : Json{{"device", selector}};
}

class RemoteService final : public Service {
 public:
  RemoteService(const std::string& path, Seconds timeout)
      : path_{path}, timeout_{timeout}, connection_{std::in_place, path, timeout} {}

  Status status() override { return read(read_as<Status>, ask("GetStatus", Json::object()), "status"); }

  std::vector<Device> devices() override {
    return read(read_as<std::vector<Device>>, ask("ListDevices", Json::object()), "devices");
  }

  Snapshot profile(std::string_view selector, std::uint64_t known_generation) override {
    Json parameters = about_device(selector);
    if (known_generation != 0) parameters["known_generation"] = known_generation;
    const Json reply = ask("GetProfile", parameters);
    Snapshot snapshot{read([](const Json& json) { return json.get<std::uint64_t>(); }, reply, "generation")};
    if (snapshot.generation != known_generation) {
      snapshot.served = std::make_shared<const ServedProfile>(read(served_from_json, reply, "profile"));
    }
    return snapshot;
  }

  std::shared_ptr<const ServedProfile> absent_profile(std::string_view id) override {
    const Json reply = ask("GetAbsentProfile", about_device(id));
    if (!reply.contains("profile")) return nullptr;
    return std::make_shared<const ServedProfile>(read(served_from_json, reply, "profile"));
  }

  std::vector<HistoryEntry> history(std::string_view selector) override {
    return read(read_as<std::vector<HistoryEntry>>, ask("GetHistory", about_device(selector)), "history");
  }

  std::vector<ProbeOutcome> probe(const ProbeOrder& order, const ProbeObserver& observer) override {
    Json parameters = about_device(order.device);
    if (order.effort) parameters["effort"] = name_of(*order.effort);
    parameters["force"] = order.force;
    const Json last = stream("Probe", parameters, [&](const Json& reply) {
      if (observer) observer(read(read_as<ProbeProgress>, reply, "progress"));
    });
    return read(read_as<std::vector<ProbeOutcome>>, last, "outcomes");
  }

  Status wait(std::optional<Seconds> timeout) override {
    const Json parameters = timeout ? Json{{"timeout", timeout->count()}} : Json::object();
    return read(read_as<Status>, stream("Wait", parameters, [](const Json& /*reply*/) {}), "status");
  }

  std::vector<Device> import_profiles(std::span<const Profile> profiles, const ImportOrder& order) override {
    Json parameters = about_device(order.device);
    parameters["force"] = order.force;
    // With no profiles first, since the daemon hangs up on a long call from someone who may not import.
    Json& list = parameters["profiles"] = Json::array();
    ask("Import", parameters);
    for (const Profile& profile : profiles) list.push_back(profile_to_json(profile));
    return read(read_as<std::vector<Device>>, ask("Import", parameters), "devices");
  }

 private:
  using Listener = std::function<void(const Json&)>;

  Json ask(std::string_view method, const Json& parameters) {
    return exchange(call_text(method, parameters, false), timeout_, {});
  }

  Json stream(std::string_view method, const Json& parameters, const Listener& listener) {
    return exchange(call_text(method, parameters, true), std::max(timeout_, 5 * heartbeat_interval),
                    listener);
  }

  Json exchange(const std::string& call, Seconds timeout, const Listener& listener) {
    // It is put back only after a whole answer, so that a late reply is never taken for the next call's.
    auto connection = std::exchange(connection_, std::nullopt);
    if (!connection || !connection->usable()) connection.emplace(path_, timeout_);
    connection->send(call, timeout);
    while (true) {
      VarlinkReply reply = parse_reply(connection->receive(timeout));
      if (!reply.continues || !listener) {
        if (!reply.continues) connection_ = std::move(connection);
        return std::move(reply.parameters);
      }
      listener(reply.parameters);
    }
  }

  template <class Reader>
  std::invoke_result_t<Reader, const Json&> read(Reader reader, const Json& reply, const char* key) const {
    try {
      return reader(reply.at(key));
    } catch (const std::exception& error) {
      throw Exception{Failure::failed, fmt::format("cannot understand the daemon at {}: {}", printable(path_),
                                                   printable(error.what()))};
    }
  }

  std::string path_;
  Seconds timeout_;
  std::optional<DaemonConnection> connection_;
};

}  // namespace

std::unique_ptr<Service> connect_service(const std::string& socket_path, Seconds timeout) {
  return std::make_unique<RemoteService>(socket_path, timeout);
}

std::string limits_path(const std::string& socket_path) { return socket_path + ".limits"; }

std::string limits_to_text(const PublishedLimits& limits) {
  Json json = Json::object();
  for (const auto& [key, policy] : limits) json[key] = json_of(policy);
  return dump_json(json) + '\n';
}

std::optional<Policy> published_limits(const std::string& socket_path, const Device& device) {
  if (access(socket_path.c_str(), F_OK) != 0) return Policy{};
  try {
    const Json json =
        parse_json((std::ostringstream{} << std::ifstream{limits_path(socket_path)}.rdbuf()).str());
    return read_as<Policy>(json.at(json.contains(device.id) ? device.id : std::string{name_of(device.api)}));
  } catch (const std::exception&) {
    // There is no such file.
  }
  try {
    const DaemonConnection alive{socket_path, Seconds{0.25}};
    return std::nullopt;
  } catch (const Exception&) {
    return Policy{};
  }
}

}  // namespace copyplan
