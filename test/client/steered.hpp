#pragma once

#include "clients.hpp"
#include "rig.hpp"

namespace client_test {

// A mover whose profile can be made to favour any strategy.
struct Steered {
  explicit Steered(Rig& rig) : file{rig.device_id()}, client{client_for(file)}, mover{rig.mover(client)} {}

  void favour_unprepared(const std::string& strategy) const {
    file.favour(strategy);
    client.refresh();
  }

  void favour(const std::string& strategy) const {
    favour_unprepared(strategy);
    mover.prepare();
  }

  ProfileFile file;
  copyplan::Client client;
  copyplan::Mover mover;
};

}  // namespace client_test
