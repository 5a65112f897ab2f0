#include <sys/eventfd.h>
#include <tensorlite/detail/descriptor.h>
#include <tensorlite/strategy/launchers.h>

#include "strategy/control/control.h"
#include "strategy/job/sources.h"

namespace tensorlite::detail {
namespace {

class Met final : public Launchers {
 public:
  Met(const Job& job, const std::function<void()>& meanwhile) : control_(job, "", meanwhile) {
    control_.on_change([this] { eventfd_write(event_.get(), 1); });
  }

  void tell(const Word& word) override {
    wire::Note note;
    wire::Word& sent = *note.mutable_word();
    sent.set_kind(static_cast<int>(word.kind));
    sent.set_subject(word.subject);
    sent.set_value(word.value);
    sent.set_left(word.left);
    sent.set_text(word.text);
    control_.post(note);
  }

  std::vector<Word> take() override {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
    std::exception_ptr ending;  // Looked at first, so that the words before it are all there.
    try {
      control_.check();
    } catch (const Error&) {
      ending = std::current_exception();
      eventfd_write(event_.get(), 1);
    }
    std::vector<Word> words;
    for (const wire::Note& note : control_.take_notes()) {
      if (const wire::Word& word = note.word(); note.has_word()) {
        words.push_back({static_cast<Word::Kind>(word.kind()), word.subject(), word.value(),
                         word.left(), word.text()});
        continue;
      }
      const wire::Members before = std::exchange(nodes_, note.members());
      for (const int node : before.indices()) {
        if (std::ranges::count(nodes_.indices(), node) == 0) {
          words.push_back({Word::Kind::lost, node});
        }
      }
    }
    if (words.empty() && ending) {
      std::rethrow_exception(ending);
    }
    return words;
  }

  [[nodiscard]] int descriptor() const override { return event_.get(); }
  [[nodiscard]] std::string own_host() const override { return control_.own_host(); }

 private:
  Descriptor event_{eventfd(1, EFD_NONBLOCK | EFD_CLOEXEC)};
  wire::Members nodes_;
  Control control_;
};

}  // namespace

std::unique_ptr<Launchers> Launchers::meet(const std::string& chief, int node, int nodes,
                                           const StrategyOptions& options,
                                           const std::function<void()>& meanwhile) {
  Job job{.workers = std::vector<Address>(nodes),
          .task = node,
          .options = options,
          .is_of_launchers = true};
  job.workers[0] = parse_address("--chief", chief);
  job.options.min_workers = 1;  // Node 0 decides what the loss of another means.
  return std::make_unique<Met>(job, meanwhile);
}

}  // namespace tensorlite::detail
