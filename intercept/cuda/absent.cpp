#include "intercept/preload/hook.hpp"

namespace copyplan::intercept {

HookTable cuda_hooks() { return {}; }
HookTable cuda_look_up_hooks() { return {}; }

}  // namespace copyplan::intercept
