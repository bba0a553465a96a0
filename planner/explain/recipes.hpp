#pragma once

#include "planner/model/strategy.hpp"

// What is said and printed about an API's own calls. A text may hold several lines of C, and the names in
// braces that calls.cpp fills in. The calls are those of transfer/, and the tests in test/planner/explain/
// hold them to that.
namespace copyplan {

// What is got before the first transfer, and given back after the last.
struct ResourceRecipe {
  std::string_view once;
  std::string_view finally;
};

struct BufferRecipe {
  std::string_view strategies;
  std::string_view once;
  std::string_view finally;
  std::string_view once_for_kernel = once;
};

// A strategy that has none is left to the library.
struct TransferRecipe {
  std::string_view strategies;
  std::string_view upload;
  std::string_view download = upload;
  std::string_view once;
  // The call returns only when it is done, so no wait follows.
  bool upload_blocks = false;
  bool download_blocks = upload_blocks;
};

// How copies and kernels run side by side.
struct OverlapRecipes {
  ResourceRecipe stream;
  ResourceRecipe events;  // One for each chunk.
  std::string_view signal;
  std::string_view await;
  std::string_view submit;  // Starts what was enqueued, without waiting for it.
  std::string_view chunk_remark;
  std::string_view launch_on_chunk;
  bool buffer_per_chunk = false;  // Else a chunk is a stretch of the one buffer on the device.
};

// The defaults speak for an API that has no recipes.
struct ApiRecipes {
  std::string_view copy_call = "the API's copy call";
  std::string_view rect_call = "the API's rectangle copy";
  std::string_view async_suffix;  // Makes those calls run beside a kernel.
  std::string_view register_verb = "register";
  std::string_view register_call = "the API's call";
  std::string_view pin_call = "the API's call";
  std::string_view create_mover = "// Create a mover for the device.";
  std::string_view launch = "// Launch the kernel on {data}.";
  std::string_view spin;
  std::string_view block;
  ResourceRecipe for_block;
  bool kernels_need_own_wrapper = false;  // So the library's pinned memory cannot be lent to one.
  OverlapRecipes overlap;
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

// Huge pages come from the library, except where the caller must wrap them for a kernel.
inline bool maps_own_huge_pages(Api api, const Choice& choice) {
  return choice.allocator == Allocator::huge_pages && traits(choice.strategy).role == Role::in_place &&
         recipes_for(api).kernels_need_own_wrapper;
}

}  // namespace copyplan
