#include "intercept/preload/hook.hpp"

namespace copyplan::intercept {

HookTable cuda_hooks() { return {}; }

}  // namespace copyplan::intercept
