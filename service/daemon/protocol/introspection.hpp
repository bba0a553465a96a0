#pragma once

#include "ipc/varlink.hpp"
#include "service/daemon/protocol/caller.hpp"

namespace copyplan {

// Answers a call that org.copyplan.planner does not have: org.varlink.service's, or a standard error.
void answer_standard_call(const VarlinkCall& call, const Caller& caller);

}  // namespace copyplan
