#include "train/programs.h"

#include <algorithm>
#include <cstdlib>

#include "compiler/timeline.h"
#include "core/clock.h"
#include "core/random_bits.h"
#include "data/batch_origin.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t most_entries = 64;
constexpr std::size_t most_variants = 4;

/// Leaves out strides, which may differ between processes that compute the same.
std::uint64_t fingerprint_of(const Program& program, std::int64_t rows) {
  std::uint64_t hash = rows;
  const auto add = [&hash](const auto& numbers) {
    hash = derive_key(hash, numbers.size());
    for (const auto number : numbers) {
      hash = derive_key(hash, static_cast<std::uint64_t>(number));
    }
  };
  for (const Node& node : program.graph) {
    add(std::array{static_cast<int>(node.op), static_cast<int>(node.layout.dtype)});
    add(node.attributes);
    add(node.inputs);
    add(node.layout.shape);
  }
  add(program.goals.kept);
  add(program.goals.results);
  return hash;
}

}  // namespace

Programs::Variant::Variant(const Hardware& hardware, Program program, std::int64_t rows,
                           Piece piece)
    : kept(program.goals.kept),
      fingerprint(piece.count > 1 ? fingerprint_of(program, rows) : 0),
      compiled(hardware, std::move(program), rows, piece) {}

void Programs::begin(const Batch& batch, Piece piece) {
  batch_ = &batch;
  piece_ = piece;
  started_.reset();
  built = 0;
  planning_seconds = 0;
}

bool Programs::has_work() {
  recorder_.find_kept(kept_);
  return !kept_.empty() || recorder_.has_assignments();
}

std::vector<std::int64_t>& Programs::start_key(int kind) {
  const std::span<const std::int64_t> structure = recorder_.structure();
  key_.assign({kind, batch_->rows(), piece_.index, piece_.count, std::ssize(structure)});
  key_.insert(key_.end(), structure.begin(), structure.end());
  return key_;
}

Programs::Entry* Programs::find() {
  const auto found = std::ranges::find(entries_, key_, &Entry::key);
  if (found == entries_.end()) {
    return nullptr;
  }
  entries_.splice(entries_.begin(), entries_, found);
  return &entries_.front();
}

Programs::Entry& Programs::add() {
  const Clock::time_point start = Clock::now();
  if (entries_.size() == most_entries) {
    entries_.pop_back();
  }
  entries_.push_front({key_, recorder_.graph(), recorder_.inputs().size()});
  planning_seconds += seconds_since(start);
  return entries_.front();
}

Programs::Variant& Programs::prepare(Entry& entry) {
  recorder_.find_kept(kept_);
  auto variant = std::ranges::find(entry.variants, kept_, &Variant::kept);
  if (variant == entry.variants.end()) {
    const Clock::time_point start = Clock::now();
    if (entry.variants.size() == most_variants) {
      entry.variants.pop_back();
    }
    Program program{entry.graph, entry.goals,
                    static_cast<int>(entry.recorded_inputs + entry.constants.size())};
    program.goals.kept = kept_;
    entry.variants.emplace_front(hardware_, std::move(program), batch_->rows(), piece_);
    variant = entry.variants.begin();
    ++built;
    planning_seconds += seconds_since(start);
  }
  compiled_ = &variant->compiled;
  way_ = &compiled_->way();

  inputs_.clear();
  for (const Recorder::Input& input : recorder_.inputs().first(entry.recorded_inputs)) {
    inputs_.push_back(input.memory());
  }
  for (const std::vector<Tensor>* constants :
       {&std::as_const(entry.constants), &compiled_->constants()}) {
    for (const Tensor& constant : *constants) {
      inputs_.push_back(impl(constant).memory());
    }
  }
  if (piece_.count > 1) {
    bind_own_rows(*compiled_, entry.recorded_inputs);
  }
  results_.clear();
  for (const int value : kept_) {
    results_.push_back(&recorder_.result(value));
  }
  return *variant;
}

/// Spares the loading of other processes' rows, in this batch and in the stream's next ones.
void Programs::bind_own_rows(const Compiled& compiled, std::size_t recorded_inputs) {
  bool needs_all = false;
  for (std::size_t index = 0; index < recorded_inputs; ++index) {
    const Tensor& tensor = recorder_.inputs()[index].tensor;
    const auto position = static_cast<std::size_t>(
        std::ranges::find_if(*batch_, [&](const Tensor& each) { return each.is_same(tensor); }) -
        batch_->begin());
    if (position < batch_->size() && compiled.reads_whole[index]) {
      needs_all = true;
    } else if (position < batch_->size()) {
      inputs_[index] = BatchOrigin::find(*batch_, position, rows_of(compiled.piece, batch_->rows()))
                           .value_or(inputs_[index]);
    }
  }
  if (batch_->rows() > 1) {
    BatchOrigin::ask_for(*batch_, needs_all ? Piece() : compiled.piece);
  }
}

void Programs::run(const Bindings& bindings) {
  if (compiled_->is_tuned() && Timeline::current() == nullptr) {
    started_ = Clock::now();
  }
  way_->executable->run(bindings);
}

void Programs::stop_clock() {
  if (const std::optional<Clock::time_point> start = std::exchange(started_, std::nullopt)) {
    const Waits waits = way_->executable->waits();
    compiled_->observe(std::max(seconds_since(*start) - waits.for_sums - waits.for_weights, 1e-9));
  }
}

bool recording_is_off() {
  const char* const setting = std::getenv("TENSORLITE_EAGER");
  return setting != nullptr && *setting != '\0' && std::string_view(setting) != "0";
}

}  // namespace tensorlite::detail
