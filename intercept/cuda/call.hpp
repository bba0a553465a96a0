#pragma once

#include <cuda.h>

#include <cstddef>

namespace copyplan::intercept::cuda {

// Makes the call that the program meant to. It views a lambda, which must outlive it.
class OwnCall {
 public:
  template <class Lambda>
  OwnCall(const Lambda& lambda)  // NOLINT(google-explicit-constructor)
      : lambda_{&lambda}, call_{[](const void* given) { return (*static_cast<const Lambda*>(given))(); }} {}

  CUresult operator()() const { return call_(lambda_); }

 private:
  const void* lambda_;
  CUresult (*call_)(const void*);
};

enum class Form { blocking, asynchronous, batch };

// A call that copies between ordinary memory and a device, to judge by its first addresses. Only a batch has
// more than one piece, and its pieces have one row each.
struct Call {
  Form form = Form::blocking;
  CUstream stream = nullptr;  // Never null, which would mean one of two.
  bool upload = true;
  std::size_t bytes = 0;
  std::size_t pieces = 1;
  const CUdeviceptr* hosts = nullptr;
  const CUdeviceptr* devices = nullptr;
  const std::size_t* widths = nullptr;
  std::size_t rows = 1;
  std::size_t host_pitch = 0;  // Zero unless the call is one of the 2D and 3D forms.
  std::size_t device_pitch = 0;
};

// The driver takes this much of an upload without waiting for the stream, and programs rely on that.
inline constexpr std::size_t buffered_by_driver = std::size_t{2} << 20;

// Whether the driver's call waits for the stream's earlier work, on a device with page tables of its own.
inline bool waits_for_stream(const Call& call) {
  if (call.form == Form::batch) return false;
  if (!call.upload) return true;
  const bool blocking = call.form == Form::blocking;
  const bool large = call.bytes > buffered_by_driver;
  return call.host_pitch == 0 ? blocking || large : blocking && large;
}

}  // namespace copyplan::intercept::cuda

// Carries the call out, or makes the program's own and returns its status.
extern "C" [[gnu::visibility("default")]] CUresult copyplan_reroute_cuda(
    const copyplan::intercept::cuda::Call& call, copyplan::intercept::cuda::OwnCall own_call) noexcept;
