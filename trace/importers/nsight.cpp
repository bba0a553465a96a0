#include <algorithm>
#include <initializer_list>
#include <map>

#include <fmt/core.h>

#include "base/error.hpp"
#include "trace/importers/activity.hpp"

namespace copyplan::trace {
namespace {

// Nsight packs a machine, a process and a thread into one number, the last two in 24 bits each.
constexpr std::int64_t low_24_bits = 0xffffff;
Thread thread_of(std::int64_t global_id) { return {global_id >> 24, global_id & low_24_bits}; }

// Each process counts its calls from 1.
std::optional<std::int64_t> correlation_in(std::int64_t process, std::int64_t number) {
  if (number <= 0) return std::nullopt;
  return (process & 0x7fffffff) << 32 | (number & 0xffffffff);
}

// Tables exist only if they have rows, and columns come and go with the version.
class NsightTables {
 public:
  explicit NsightTables(const std::string& path) : database_{sql::Database::read_only(path)} {}

  // A view or a virtual table could run for ever.
  bool has(std::string_view table, std::initializer_list<std::string_view> columns = {}) {
    if (!query("SELECT 1 FROM sqlite_master WHERE rootpage > 0 AND name = ?").with(table).step())
      return false;
    return std::ranges::all_of(columns, [&](std::string_view column) {
      return query("SELECT 1 FROM pragma_table_info(?) WHERE name = ?").with(table, column).step();
    });
  }

  void require(std::string_view table, std::initializer_list<std::string_view> columns) {
    for (const std::string_view column : columns) {
      if (!has(table, {column})) {
        throw Exception{Failure::bad_input, fmt::format("this Nsight export lacks {}.{}", table, column)};
      }
    }
  }

  std::string_view column_or(std::string_view table, std::string_view column, std::string_view otherwise) {
    return has(table, {column}) ? column : otherwise;
  }

  // Only this file's own literals are ever formatted into the text.
  sql::Statement query(const std::string& text) { return {database_, text.c_str()}; }

 private:
  sql::Database database_;
};

// The meanings of an enumeration's values, by how their names end. `usual` are for exports without its table.
template <class Meaning>
std::map<std::int64_t, Meaning> read_enumeration(
    NsightTables& tables, std::string_view table,
    std::initializer_list<std::tuple<std::int64_t, std::string_view, Meaning>> usual) {
  std::map<std::int64_t, Meaning> meanings;
  const bool listed = tables.has(table, {"id", "name"});
  for (const auto& [id, ending, meaning] : usual) {
    if (!listed) {
      meanings[id] = meaning;
      continue;
    }
    auto row = tables.query(fmt::format("SELECT id FROM {} WHERE name LIKE '%' || ? LIMIT 16", table));
    for (row.with(ending); row.step();) meanings[row.integer(0)] = meaning;
  }
  return meanings;
}

class NsightReader {
 public:
  explicit NsightReader(const std::string& path) : tables_{path} {}

  Trace read() {
    read_copies();
    read_kernels("CUPTI_ACTIVITY_KIND_KERNEL");
    read_kernels("CUPTI_ACTIVITY_KIND_GRAPH_TRACE");
    read_calls("CUPTI_ACTIVITY_KIND_RUNTIME");
    read_calls("CUPTI_ACTIVITY_KIND_DRIVER");
    if (!activity_.used_a_device()) {
      throw Exception{Failure::bad_input,
                      tables_.has("StringIds")
                          ? "this Nsight export holds nothing that CUDA did. Record it with `nsys profile "
                            "--trace cuda,nvtx`"
                          : "it is an SQLite database, but not an export of Nsight Systems"};
    }
    read_call_stacks();
    read_nvtx();
    Trace trace = activity_.to_trace(
        {.process = [this](std::int64_t key) { return process_with(key); },
         .device = [this](std::int64_t key, std::int64_t device) { return device_of(key, device); },
         .framework = framework_});
    trace.origin = Origin::nsight;
    if (!has_sites_) {
      trace.notes.emplace_back(
          "To see where the copies come from, add NVTX ranges, or record with `nsys profile "
          "--cudabacktrace=memory`.");
    }
    return trace;
  }

 private:
  void read_copies() {
    constexpr std::string_view table = "CUPTI_ACTIVITY_KIND_MEMCPY";
    if (!tables_.has(table)) return;
    tables_.require(table, {"start", "end", "bytes", "copyKind"});
    const auto directions = read_enumeration<Operation>(tables_, "ENUM_CUDA_MEMCPY_OPER",
                                                        {{1, "HTOD", Operation::upload},
                                                         {2, "DTOH", Operation::download},
                                                         {3, "HTOA", Operation::upload},
                                                         {4, "ATOH", Operation::download},
                                                         {5, "ATOA", Operation::device_copy},
                                                         {6, "ATOD", Operation::device_copy},
                                                         {7, "DTOA", Operation::device_copy},
                                                         {8, "DTOD", Operation::device_copy},
                                                         {10, "PTOP", Operation::device_copy},
                                                         {11, "UVM_HTOD", Operation::upload},
                                                         {12, "UVM_DTOH", Operation::download},
                                                         {13, "UVM_DTOD", Operation::device_copy}});
    // These numbers are one less than those in CUPTI's header.
    const auto memories = read_enumeration<HostMemory>(tables_, "ENUM_CUDA_MEM_KIND",
                                                       {{0, "PAGEABLE", HostMemory::pageable},
                                                        {1, "PINNED", HostMemory::pinned},
                                                        {4, "MANAGED", HostMemory::managed},
                                                        {6, "MANAGED_STATIC", HostMemory::managed}});
    auto row = tables_.query(
        fmt::format("SELECT start, end, bytes, copyKind, {}, {}, {}, coalesce({}, -1), coalesce({}, -1), {} "
                    "IS NOT NULL FROM {}",
                    tables_.column_or(table, "globalPid", "0"), tables_.column_or(table, "deviceId", "0"),
                    tables_.column_or(table, "correlationId", "0"),
                    tables_.column_or(table, "srcKind", "NULL"), tables_.column_or(table, "dstKind", "NULL"),
                    tables_.column_or(table, "migrationCause", "NULL"), table));
    while (row.step()) {
      const auto direction = directions.find(row.integer(3));
      if (direction == directions.end()) continue;
      const std::int64_t process = thread_of(row.integer(4)).process;
      DeviceWork work{.process = process,
                      .device = row.integer(5),
                      .time = {row.integer(0), row.integer(1)},
                      .operation = direction->second,
                      .correlation = correlation_in(process, row.integer(6)),
                      .bytes = static_cast<Bytes>(row.integer(2))};
      const auto memory = memories.find(row.integer(work.operation == Operation::upload ? 7 : 8));
      if (memory != memories.end()) work.memory = memory->second;
      if (memory == memories.end() && row.integer(9) != 0) work.memory = HostMemory::managed;
      activity_.add(work);
    }
  }

  void read_kernels(std::string_view table) {
    if (!tables_.has(table, {"start", "end"})) return;
    auto row = tables_.query(fmt::format("SELECT start, end, {}, {} FROM {}",
                                         tables_.column_or(table, "globalPid", "0"),
                                         tables_.column_or(table, "deviceId", "0"), table));
    while (row.step())
      activity_.add(
          DeviceWork{thread_of(row.integer(2)).process, row.integer(3), {row.integer(0), row.integer(1)}});
  }

  void read_calls(std::string_view table) {
    if (!tables_.has(table, {"start", "end", "globalTid", "nameId"}) || !has_strings()) return;
    auto row = tables_.query(
        fmt::format("SELECT start, end, globalTid, {}, value FROM {} JOIN StringIds ON StringIds.id = nameId",
                    tables_.column_or(table, "correlationId", "0"), table));
    while (row.step()) {
      const Interval time{row.integer(0), row.integer(1)};
      const Thread thread = thread_of(row.integer(2));
      activity_.cover(time);
      if (const std::optional<CallKind> kind = kind_of_call(row.text(4))) {
        activity_.add(HostCall{thread, time, *kind, shape_of_call(row.text(4)),
                               correlation_in(thread.process, row.integer(3))});
      }
    }
  }

  // The user's innermost frame becomes a range as long as its call.
  void read_call_stacks() {
    if (!tables_.has("CUDA_CALLCHAINS", {"id", "symbol", "module", "stackDepth"}) || !has_strings() ||
        !tables_.has("CUPTI_ACTIVITY_KIND_RUNTIME", {"start", "end", "globalTid", "callchainId"}))
      return;
    auto row = tables_.query(
        "SELECT globalTid, start, end, modules.value, symbols.value FROM CUPTI_ACTIVITY_KIND_RUNTIME "
        "JOIN CUDA_CALLCHAINS AS frames ON frames.id = callchainId "
        "JOIN StringIds AS modules ON modules.id = module JOIN StringIds AS symbols ON symbols.id = symbol "
        "ORDER BY globalTid, start, stackDepth");
    std::optional<std::pair<std::int64_t, std::int64_t>> named;
    while (row.step()) {
      const std::pair call{row.integer(0), row.integer(1)};
      if (row.text(3).find("libtorch") != std::string_view::npos) framework_ = Framework::pytorch;
      const std::optional<Site> site =
          named == call ? std::nullopt : user_native_frame(row.text(3), row.text(4));
      if (!site) continue;
      activity_.add(thread_of(call.first), {call.second, row.integer(2)}, RangeKind::user_frame, *site);
      named = call;
      has_sites_ = true;
    }
  }

  void read_nvtx() {
    constexpr std::string_view table = "NVTX_EVENTS";
    if (!tables_.has(table, {"start", "end", "globalTid"}) || !has_strings()) return;
    auto row = tables_.query(
        fmt::format("SELECT start, end, globalTid, coalesce({}, value) FROM NVTX_EVENTS "
                    "LEFT JOIN StringIds ON StringIds.id = {} WHERE end IS NOT NULL",
                    tables_.column_or(table, "text", "NULL"), tables_.column_or(table, "textId", "NULL")));
    while (row.step()) {
      const std::string_view name = row.text(3);
      if (name.empty()) continue;
      const bool is_operator = name.starts_with("aten::");
      if (is_operator) framework_ = Framework::pytorch;
      activity_.add(thread_of(row.integer(2)), {row.integer(0), row.integer(1)},
                    is_operator ? RangeKind::framework_operator : RangeKind::annotation, range_site(name));
      has_sites_ = true;
    }
  }

  bool has_strings() { return tables_.has("StringIds", {"id", "value"}); }

  Process process_with(std::int64_t key) {
    Process process{.id = key & low_24_bits};
    if (!tables_.has("PROCESSES", {"globalPid", "name"})) return process;
    auto row = tables_.query("SELECT substr(name, 1, 256) FROM PROCESSES WHERE globalPid >> 24 = ?");
    if (row.with(key).step()) process.name = row.text(0);
    return process;
  }

  // A process numbers the GPUs that it can see.
  TracedDevice device_of(std::int64_t process, std::int64_t number) {
    TracedDevice device{.api = Api::cuda};
    if (tables_.has("TARGET_INFO_CUDA_DEVICE", {"gpuId", "cudaId", "pid"})) {
      auto row = tables_.query("SELECT gpuId FROM TARGET_INFO_CUDA_DEVICE WHERE pid = ? AND cudaId = ?");
      if (row.with(process & low_24_bits, number).step()) number = row.integer(0);
    }
    if (!tables_.has("TARGET_INFO_GPU", {"id", "name"})) return device;
    auto row = tables_.query(
        fmt::format("SELECT substr(name, 1, 256), substr({}, 1, 64) FROM TARGET_INFO_GPU WHERE id = ?",
                    tables_.column_or("TARGET_INFO_GPU", "uuid", "''")));
    if (row.with(number).step()) {
      device.name = row.text(0);
      device.uuid = row.text(1);
    }
    return device;
  }

  NsightTables tables_;
  Activity activity_;
  Framework framework_ = Framework::none;
  bool has_sites_ = false;
};

}  // namespace

Trace read_nsight_export(const std::string& path) { return NsightReader{path}.read(); }

}  // namespace copyplan::trace
