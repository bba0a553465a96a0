#pragma once

#include "formats/field.hpp"
#include "formats/writer.hpp"
#include "planner/model/profile.hpp"

// The parts that several documents hold.
namespace copyplan {

inline constexpr int most_threads = 4096;

void write_device(JsonWriter& out, const Device& device);
Device read_device(const Field& field);

void write_policy(JsonWriter& out, const Policy& policy);
Policy read_policy(const Field& field);

void write_readings(JsonWriter& out, const Readings& readings);
Readings read_readings(const Field& field);

void write_buffer_life(JsonWriter& out, const BufferLife& life);
BufferLife read_buffer_life(const Field& field);

// "allocation/transfer", also for a pair outside the catalogue: managed/copy stands for the allocation alone.
std::string pair_name(Strategy strategy);
std::optional<Strategy> read_pair(const Field& field);

// Members, into an object that is open.
void write_key_members(JsonWriter& out, const SeriesKey& key);
void write_choice_members(JsonWriter& out, const Choice& choice);
void write_timing_members(JsonWriter& out, const Timing& timing);

void write_series(JsonWriter& out, const Series& series);
// Without those that a later version added.
std::vector<Series> read_all_series(const Field& field);

void write_request(JsonWriter& out, const PlanRequest& request);
PlanRequest read_request(const Field& field);

}  // namespace copyplan
