#pragma once

#include <vector>

#include "transfer/probe_backend.hpp"

namespace copyplan {

// Proves that a transfer moved its bytes, by stretches at its start, its end and between. It writes random
// bytes to those on the device beforehand, so that the two sides agree afterwards only if the data crossed.
class ByteCheck {
 public:
  ByteCheck(ProbeBackend& backend, Stream stream, const Payload& payload);
  // Throws WrongBytes.
  void confirm() const;

 private:
  ProbeBackend& backend_;
  Stream stream_;
  std::vector<CopyBlock> stretches_;
};

}  // namespace copyplan
