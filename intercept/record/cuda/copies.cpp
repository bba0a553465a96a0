#include "intercept/record/cuda/copies.hpp"

#include "intercept/record/cuda/driver.hpp"
#include "intercept/record/cuda/events.hpp"
#include "intercept/record/job.hpp"
#include "intercept/record/sites/site.hpp"

namespace copyplan::intercept::cuda {
namespace {

using record::Copy;
using record::HostMemory;
using record::Operation;

// Unknown for a device's.
HostMemory memory_of(const End& end) {
  const bool on_device = end.stated == CU_MEMORYTYPE_DEVICE || end.stated == CU_MEMORYTYPE_ARRAY;
  return on_device ? HostMemory::unknown : memory_at(end.address);
}

// False for a copy within the host. Managed memory is the device's side of a copy, unless the other is.
bool orient(const Asked& asked, Copy& copy) {
  const HostMemory to = memory_of(asked.to);
  const HostMemory from = memory_of(asked.from);
  const auto on_host = [](HostMemory memory) {
    return memory == HostMemory::pageable || memory == HostMemory::pinned;
  };
  if (on_host(to) && on_host(from)) return false;
  const bool upload = on_host(from) || (from == HostMemory::managed && to == HostMemory::unknown);
  copy.operation = to == from ? Operation::device_copy : upload ? Operation::upload : Operation::download;
  copy.memory = upload ? from : to;
  // Reading managed memory would move it.
  if (on_host(copy.memory)) copy.host = upload ? asked.from_bytes : asked.to_bytes;
  return true;
}

bool is_captured(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return ask.is_capturing(stream, &status) != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// Even an empty one may wait for the legacy stream.
bool follows_legacy(CUstream stream) {
  unsigned flags = 0;
  return stream != CU_STREAM_LEGACY &&
         (ask.stream_flags(stream, &flags) != CUDA_SUCCESS || (flags & CU_STREAM_NON_BLOCKING) == 0);
}

bool is_busy(CUstream stream) {
  const RelaxedCapture relaxed;
  return ask.query_stream(stream) != CUDA_SUCCESS;
}

// One that the driver refuses returns at once, whatever its stream is waiting for.
bool is_sound_download(const Asked& asked) {
  return asked.shape == trace::Shape::block && asked.to.address != 0 &&
         allocation_at(asked.from.address).bytes_on >= asked.bytes;
}

// Sets what the driver's documents say of the call. True if it waits for its stream.
bool judge_blocking(Copy& copy, const Asked& asked, Form form, KnownDevice device) {
  const bool upload = copy.operation == Operation::upload;
  if (copy.memory != HostMemory::pageable) {
    copy.drains = copy.blocks = form == Form::blocking && copy.operation != Operation::device_copy;
    return copy.blocks;
  }
  copy.blocks = form == Form::blocking || !device.shares_page_tables;
  const std::size_t pitch = asked.shape == trace::Shape::rows ? 1 : 0;
  const bool waits =
      copy.blocks &&
      waits_for_stream({.form = form, .upload = upload, .bytes = copy.bytes, .host_pitch = pitch});
  copy.drains = waits && !upload;
  return waits;
}

template <class Copy2DOr3D>
Asked rectangle(const Copy2DOr3D& copy, std::size_t to_row, std::size_t from_row) {
  const auto end = [](CUmemorytype type, const void* host, CUdeviceptr device, std::size_t offset) {
    return End{(type == CU_MEMORYTYPE_HOST ? reinterpret_cast<CUdeviceptr>(host) : device) + offset, type};
  };
  Asked asked = asked_block(
      end(copy.dstMemoryType, copy.dstHost, copy.dstDevice, to_row * copy.dstPitch + copy.dstXInBytes),
      end(copy.srcMemoryType, copy.srcHost, copy.srcDevice, from_row * copy.srcPitch + copy.srcXInBytes),
      bytes_of(copy));
  if (asked.shape == trace::Shape::block) asked.shape = trace::Shape::rows;
  asked.parts = asked.bytes / std::max<std::size_t>(copy.WidthInBytes, 1);
  asked.to_bytes = {asked.to_bytes.data, copy.WidthInBytes, copy.Height, copy.dstPitch};
  asked.from_bytes = {asked.from_bytes.data, copy.WidthInBytes, copy.Height, copy.srcPitch};
  asked.run_knows_form = shape_of(copy).has_value();
  return asked;
}

CUresult record_pinning(Operation operation, std::size_t bytes, OwnCall own_call) {
  record::Entry entry{
      .kind = record::kind_of(record::own_site(), current_device().row, operation, bytes, HostMemory::pinned),
      .start = record::now(),
      .bytes = static_cast<std::int64_t>(bytes)};
  const CUresult status = own_call();
  if (status != CUDA_SUCCESS) return status;
  entry.end = record::now();
  if (operation == Operation::unpin && record::may_be_busy()) {
    // Freeing waits for all work on the device, and by itself takes no more than about this.
    const record::Nanoseconds most = 1'000'000 + entry.bytes / 2;
    entry.waited = std::max<record::Nanoseconds>(entry.end - entry.start - most, 0);
  }
  record::record_timed(entry);
  return status;
}

}  // namespace

Asked asked_block(End to, End from, std::size_t bytes) {
  const bool image = to.stated == CU_MEMORYTYPE_ARRAY || from.stated == CU_MEMORYTYPE_ARRAY;
  return {.to = to,
          .from = from,
          .bytes = bytes,
          .shape = image ? trace::Shape::image : trace::Shape::block,
          .to_bytes = {reinterpret_cast<const void*>(to.address), bytes},
          .from_bytes = {reinterpret_cast<const void*>(from.address), bytes},
          .run_knows_form = !image};
}

Asked asked_by(const CUDA_MEMCPY2D& copy) { return rectangle(copy, copy.dstY, copy.srcY); }

Asked asked_by(const CUDA_MEMCPY3D& copy) {
  Asked asked =
      rectangle(copy, copy.dstZ * copy.dstHeight + copy.dstY, copy.srcZ * copy.srcHeight + copy.srcY);
  asked.to_bytes.slices = asked.from_bytes.slices = copy.Depth;
  asked.to_bytes.slice_pitch = copy.dstHeight * copy.dstPitch;
  asked.from_bytes.slice_pitch = copy.srcHeight * copy.srcPitch;
  return asked;
}

Asked asked_by(const Batch& batch, bool is_plain) {
  Asked asked{.to = {batch.to[0]},
              .from = {batch.from[0]},
              .shape = trace::Shape::batch,
              .parts = batch.count,
              .run_knows_form = is_plain};
  for (const std::size_t size : std::span{batch.sizes, batch.count}) asked.bytes += size;
  return asked;
}

#if CUDA_VERSION >= 12080
Asked asked_by(std::span<const CUDA_MEMCPY3D_BATCH_OP> batch) {
  const auto is_array = [](const CUmemcpy3DOperand& side) {
    return side.type == CU_MEMCPY_OPERAND_TYPE_ARRAY;
  };
  const auto end = [&](const CUmemcpy3DOperand& side) {
    return is_array(side) ? End{0, CU_MEMORYTYPE_ARRAY} : End{side.op.ptr.ptr};
  };
  Asked asked{.to = end(batch[0].dst),
              .from = end(batch[0].src),
              .shape = trace::Shape::batch,
              .parts = batch.size(),
              .run_knows_form = false};
  for (const CUDA_MEMCPY3D_BATCH_OP& piece : batch) {
    const CUmemcpy3DOperand& side = is_array(piece.dst) ? piece.dst : piece.src;
    asked.bytes += piece.extent.width * piece.extent.height * piece.extent.depth *
                   (is_array(side) ? element_bytes(side.op.array.array) : 1);
  }
  return asked;
}
#endif

CUresult record_copy(const Asked& asked, Form form, CUstream stream, OwnCall own_call) {
  const record::Visit visit;
  Copy copy{.shape = asked.shape, .stream = stream, .bytes = asked.bytes, .parts = asked.parts};
  if (!visit.records() || asked.bytes == 0 || !orient(asked, copy)) return own_call();
  if (is_captured(stream)) {
    const CUresult status = own_call();
    if (status == CUDA_SUCCESS && copy.operation != Operation::device_copy) ++record::tables().captured;
    return status;
  }
  const KnownDevice device = current_device();
  copy.device = device.row;
  const bool driver_waits = judge_blocking(copy, asked, form, device);
  record::CopyCall call{copy};

  DeviceTimer timer;
  copy.may_wait = record::may_be_busy();
  if (copy.is_large() && (copy.blocks || timer.reserve(false))) copy.may_wait = is_busy(stream);
  if (copy.is_large() && copy.may_wait && driver_waits) {
    // The driver gets an upload ready while it waits, and a wait of ours would prevent that.
    if (copy.operation == Operation::download && is_sound_download(asked)) {
      const RelaxedCapture relaxed;
      call.wait_first([&] { ask.wait_for_stream(stream); });
    } else {
      timer.reserve(copy.bytes > buffered_by_driver);
    }
  }
  if (copy.memory == HostMemory::pageable && asked.run_knows_form) {
    copy.is_reroutable =
        driver_waits || (!copy.may_wait && (copy.bytes > buffered_by_driver || !follows_legacy(stream)));
  }

  timer.start(stream);
  const CUresult status = call.make(own_call);
  if (status != CUDA_SUCCESS) return status;
  timer.stop(stream);
  if (copy.drains) read_device_times();
  timer.finish(call.enter());
  return status;
}

CUresult record_wait(const record::Stream* stream, OwnCall own_call) {
  const record::Visit visit;
  if (!visit.records()) return own_call();
  record::WaitCall call{stream};
  const CUresult status = own_call();
  if (status != CUDA_SUCCESS) return status;
  const bool ended_copy = call.end_copy();
  read_device_times();
  if (!ended_copy) call.enter(current_device().row);
  return status;
}

CUresult record_pin(std::size_t bytes, OwnCall own_call) {
  const record::Visit visit;
  return visit.records() ? record_pinning(Operation::pin, bytes, own_call) : own_call();
}

CUresult record_unpin(const void* memory, OwnCall own_call) {
  const record::Visit visit;
  if (!visit.records() || !memory) return own_call();
  return record_pinning(Operation::unpin, allocation_at(reinterpret_cast<CUdeviceptr>(memory)).bytes_on,
                        own_call);
}

}  // namespace copyplan::intercept::cuda
