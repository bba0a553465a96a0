#pragma once

#include <functional>

#include "transfer/files/file_run.hpp"

namespace copyplan {

struct FileCopy {
  Direction direction = Direction::h2d;  // Never roundtrip.
  int descriptor = -1;
  std::span<const FilePiece> pieces;
  Stream stream;
  // Hears how many bytes have been copied, and says whether to go on. It may be empty.
  std::function<bool(Bytes)> progress;
};

// Carries a copy out in an idle stream, and says how most of it went. Without an engine, the calling thread
// makes the vendor's plain calls.
Choice run_file_copy(const FileCopy& copy, const FileRun& run, OpenFile& file, Backend& backend,
                     StagingEngine* engine);

}  // namespace copyplan
