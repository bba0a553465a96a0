#include <forward_list>
#include <variant>

#include <fmt/core.h>

#include "base/error.hpp"
#include "client/boundary.hpp"
#include "client/profile_cache.hpp"

using namespace copyplan;
using namespace copyplan::client;

// The watcher prepares the question anew for each profile, and swaps one pointer. Readers take no lock and
// count no references, so that threads write no shared cache line. Old tables therefore stay until the
// question is freed.
struct copyplan_question final : ProfileListener {
 public:
  copyplan_question(copyplan_client* client, const DeviceRequest& question)
      : client_{client_of(client)}, key_{question.device}, request_{question.request} {
    client_->advisor(key_, request_);  // Throws if there can be no answer.
    client_->subscribe(key_, *this);
  }
  ~copyplan_question() { client_->unsubscribe(key_, *this); }

  QuickAnswer ask(Bytes size) const {
    client_->keep_watching();
    const Table& table = *current_.load(std::memory_order_acquire);
    if (const auto* advisor = std::get_if<Advisor>(&table)) [[likely]]
      return advisor->choose(size);
    throw Exception{std::get<Exception>(table)};
  }

 private:
  using Table = std::variant<Advisor, Exception>;

  void follow(const std::shared_ptr<const ServedProfile>& served) override {
    try {
      tables_.emplace_front(Advisor{served, request_});
    } catch (const Exception& error) {
      tables_.emplace_front(error);  // The old table might advise what the admin has just forbidden.
    }
    current_.store(&tables_.front(), std::memory_order_release);
  }

  std::atomic<const Table*> current_{nullptr};
  std::shared_ptr<ProfileCache> client_;
  DeviceKey key_;
  PlanRequest request_;
  std::forward_list<Table> tables_;
};

namespace {

[[noreturn]] void refuse_size(Bytes size) {
  throw Exception{Failure::bad_input, fmt::format("bytes is {}, and must be from 1 to {}", size, max_bytes)};
}

}  // namespace

copyplan_status copyplan_question_create(copyplan_client* client, const copyplan_request* request,
                                         copyplan_question** question) {
  return create(question, [&] {
    return new copyplan_question{client, read_request(request, SizeIs::optional)};
  });
}

copyplan_status copyplan_question_create_from_json(copyplan_client* client, const char* request,
                                                   copyplan_question** question) {
  return create(question, [&] {
    return new copyplan_question{client, read_request(request, SizeIs::optional)};
  });
}

void copyplan_question_free(copyplan_question* question) { delete question; }

copyplan_status copyplan_question_ask(const copyplan_question* question, uint64_t bytes,
                                      copyplan_answer* answer) {
  return guarded([&] {
    copyplan_answer& out = tagged_output(answer, "answer");
    if (bytes == 0 || bytes > max_bytes) refuse_size(bytes);
    const QuickAnswer quick = required(question, "question")->ask(bytes);
    describe(quick.choice, out);
    out.extrapolated = quick.extrapolated;
    out.seconds = quick.seconds.count();
    out.warmup_seconds = quick.warmup.count();
  });
}
