#include <doctest/doctest.h>

#include <array>
#include <cstring>

#include "scratch_file.hpp"
#include "transfer/files/file_copy.hpp"
#include "transfer/files/read_mode_chooser.hpp"

namespace copyplan {
namespace {

// A letter for each segment's way, on a disk that takes these times for one.
std::string ways_taken(const std::vector<bool>& cached, double direct, double buffered,
                       Bytes memory = 64 * GiB, bool has_direct = true) {
  ReadModeChooser ways{cached, 32 * MiB, memory, [&] { return has_direct; }};
  std::string taken;
  while (taken.size() < cached.size()) {
    const ReadModeChooser::Step step = ways.next();
    taken.append(step.segments, "cbd"[static_cast<int>(step.mode)]);
    ways.record(step, Seconds{step.mode == IoMode::direct ? direct : buffered} * step.segments);
  }
  return taken;
}

TEST_CASE("an uncached file is read in whichever way its trial finds faster") {
  const std::vector<bool> uncached(12, false);
  CHECK(ways_taken(uncached, 1, 2) == "ddbbdddddddd");
  CHECK(ways_taken(uncached, 2, 1) == "ddbbbbbbbbbb");
  CHECK(ways_taken(uncached, 1, 2, 64 * GiB, false) == "bbbbbbbbbbbb");
  CHECK(ways_taken({false, false, true, false}, 1, 2) == "bbcb");
}

TEST_CASE("a file that has been read before is brought into the cache, if it fits") {
  std::vector<bool> cached(14, false);
  cached[2] = cached[3] = true;
  CHECK(ways_taken(cached, 1, 2) == "bbccbbbbbbbbbb");
  CHECK(ways_taken(cached, 1, 2, 512 * MiB) == "ddccbbdddddddd");
}

TEST_CASE("direct and buffered reads give the same bytes, and both notice a file that has shrunk") {
  std::vector<unsigned char> content(30001);
  for (std::size_t i = 0; i < content.size(); ++i) content[i] = static_cast<unsigned char>(i * i % 251);
  const std::array<FilePiece, 4> pieces{
      {{29000, {&content}, 1001}, {5, {&content}, 5000}, {100, {&content}, 7}, {20000, {&content}, 1}}};
  const FileLayout run{Direction::h2d, pieces};
  alignas(file_block_bytes) std::array<std::byte, 8 * file_block_bytes> memory{};
  REQUIRE(run.size() == 5 * file_block_bytes);

  for (const bool direct : {false, true}) {
    const files_test::ScratchFile scratch{content};
    OpenFile file{scratch.descriptor(), Direction::h2d, run.file_end()};
    if (direct && !file.open_direct()) continue;
    // Memory that is not aligned cannot take a direct read.
    for (const Bytes shift : {0, 1}) {
      const auto bytes = std::span{memory}.subspan(shift, run.size());
      run.read(file, 0, bytes, direct);
      for (const DeviceBlock& block : run.blocks()) {
        const Bytes offset = std::ranges::find(pieces, block.size, &FilePiece::size)->file_offset;
        CHECK(std::memcmp(&bytes[block.start], &content[offset], block.size) == 0);
      }
    }
    REQUIRE(ftruncate(scratch.descriptor(), 30000) == 0);
    CHECK_THROWS_WITH(run.read(file, 0, std::span{memory}.first(run.size()), direct),
                      "the file shrank while it was read: it now lacks byte 30,000");
  }
}

TEST_CASE("writes by a mapping give the same bytes, also after the file was cut") {
  std::vector<unsigned char> content(3 * MiB + 5);
  for (std::size_t i = 7; i < content.size(); ++i) content[i] = static_cast<unsigned char>(i * i % 251);
  const auto bytes = std::as_bytes(std::span{content});
  for (const bool cut : {false, true}) {
    const files_test::ScratchFile scratch;
    OpenFile file{scratch.descriptor(), Direction::d2h, content.size()};
    file.map(7, content.size() - 1);
    if (cut) REQUIRE(ftruncate(scratch.descriptor(), MiB + 1) == 0);
    file.write(7, bytes.subspan(7, 2 * MiB));
    file.write(2 * MiB + 7, bytes.subspan(2 * MiB + 7));
    CHECK((scratch.content() == content));
  }
}

TEST_CASE("a locked file is not opened a second time, which would unlock it") {
  const files_test::ScratchFile scratch{{1}};
  REQUIRE(lockf(scratch.descriptor(), F_LOCK, 0) == 0);
  CHECK_FALSE(OpenFile{scratch.descriptor(), Direction::h2d, 1}.open_direct());
}

}  // namespace
}  // namespace copyplan
