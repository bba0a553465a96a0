#pragma once

#include "planner/model/strategy.hpp"

// What is said and printed about an API's own calls. A text may hold several lines of C, and these names:
// {span} for the buffer's size; {from} and {to}, or {From} and {To}, for host and device; {Verb} for Write or
// Read.
namespace copyplan {

struct BufferRecipe {
  std::string_view strategies;
  std::string_view once;
  std::string_view finally;
  std::string_view once_for_kernel = once;
};

// Without the wait for its end. A strategy that has none is left to the library.
struct TransferRecipe {
  std::string_view strategies;
  std::string_view upload;
  std::string_view download = upload;
};

// The defaults speak for an API that has no recipes.
struct ApiRecipes {
  std::string_view copy_call = "the API's copy call";
  std::string_view rect_call = "the API's rectangle copy";
  std::string_view registered_copy_call = copy_call;
  std::string_view async_suffix;  // Makes those calls run beside a kernel.
  std::string_view register_verb = "register";
  std::string_view register_call = "the API's call";
  std::string_view pin_call = "the API's call";
  std::string_view create_mover = "// create a mover for the device";
  std::string_view spin;
  std::string_view block;
  std::span<const BufferRecipe> buffers;
  std::span<const TransferRecipe> transfers;
};

extern const ApiRecipes cuda_recipes;
extern const ApiRecipes opencl_recipes;

inline ApiRecipes recipes_for(Api api) {
  for (const auto& [its_api, recipes] :
       {std::pair{Api::cuda, &cuda_recipes}, {Api::opencl, &opencl_recipes}}) {
    if (its_api == api) return *recipes;
  }
  return {};
}

// The first row whose `strategies` are the strategy's name, its allocation or its transfer. Null if none are.
template <class Rows>
const typename Rows::value_type* row_for(const Rows& rows, Strategy strategy) {
  for (const auto& row : rows) {
    for (const auto name : {name_of(strategy), name_of(strategy.allocation), name_of(strategy.transfer)}) {
      if (row.strategies == name) return &row;
    }
  }
  return nullptr;
}

}  // namespace copyplan
