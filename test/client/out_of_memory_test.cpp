#include <dlfcn.h>
#include <doctest/doctest.h>

#include <cstdlib>
#include <new>
#include <optional>
#include <utility>

#include "exercise.hpp"
#include "steered.hpp"

namespace {

// How many of the library's allocations on this thread succeed before one fails. Negative if none is to.
thread_local int allocations_left = -1;

// The drivers' allocations are spared, since no driver expects an exception.
bool is_in_library(const void* address) {
  Dl_info found{};
  return dladdr(address, &found) != 0 && std::strstr(found.dli_fname, "libcopyplan") != nullptr;
}

}  // namespace

void* operator new(std::size_t size) {
  if (allocations_left >= 0 && is_in_library(__builtin_return_address(0)) && allocations_left-- == 0)
    throw std::bad_alloc{};
  if (void* const memory = std::malloc(std::max<std::size_t>(size, 1))) return memory;
  throw std::bad_alloc{};
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(std::max<std::size_t>(size, 1));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace client_test {
namespace {

void enqueues_tickets(Rig& rig) {
  const Steered steered{rig};
  steered.favour("pageable/staged");
  const Data sent = noise(arena_bytes, 1);
  void* const memory = rig.new_memory(sent);
  void* const stream = rig.new_stream();
  for (const bool uploads : {true, false}) {
    int allowed = 0;
    for (bool ran_out = true; ran_out; ++allowed) {
      INFO("after ", allowed, " allocations");
      // On the heap and short-lived, so that ASan sees a step that outlives a failed call.
      std::optional<Data> host{sent};
      rig.fill_late(memory, arena_bytes, 7, stream);
      copyplan_ticket* ticket = nullptr;
      allocations_left = allowed;
      const copyplan_status status = uploads
                                         ? copyplan_upload_async(steered.mover.get(), memory, 0, host->data(),
                                                                 arena_bytes, stream, &ticket)
                                         : copyplan_download_async(steered.mover.get(), host->data(), memory,
                                                                   0, arena_bytes, stream, &ticket);
      ran_out = std::exchange(allocations_left, -1) < 0;
      CHECK((ran_out || status == COPYPLAN_OK));
      copyplan_ticket_free(ticket);
      if (status == COPYPLAN_OK && !uploads) CHECK((*host == Data(arena_bytes, 7)));
      host.reset();
      const Data arrived = rig.read(memory, arena_bytes, stream);
      if (status == COPYPLAN_OK && uploads) CHECK((arrived == sent));
    }
    CHECK(allowed > 3);
  }
}

void makes_first_copies(Rig& rig) {
  const Steered steered{rig};
  Exercise exercise{rig, steered.mover, 2};
  exercise.allow_failures();
  for (const Form form : {Form::block, Form::rows, Form::pieces}) {
    steered.favour_unprepared(form == Form::block ? "pageable/staged" : "pageable/packed");
    for (int allowed = 0; allowed < 20; ++allowed) {
      allocations_left = allowed;
      CHECK_NOTHROW(exercise.copy(form, allowed % 2 == 0));
      allocations_left = -1;
    }
  }
}

TEST_SUITE("opencl") {
  TEST_CASE("memory may run out anywhere in enqueuing a ticket") { enqueues_tickets(*opencl_rig()); }
  TEST_CASE("memory may run out in a blocking copy") { makes_first_copies(*opencl_rig()); }
}

TEST_SUITE("cuda" * doctest::skip(!has_cuda_device())) {
  TEST_CASE("memory may run out anywhere in enqueuing a CUDA ticket") { enqueues_tickets(*cuda_rig()); }
  TEST_CASE("memory may run out in a blocking CUDA copy") { makes_first_copies(*cuda_rig()); }
}

}  // namespace
}  // namespace client_test
