#include "strategy/cluster/workers/channel.h"

#include <algorithm>
#include <array>

#include "backends/cpu/parts.h"
#include "core/fail.h"
#include "strategy/packing.h"

namespace tensorlite::detail {

struct Channel::Header {
  Status status;
  std::uint64_t fingerprint;
  std::int64_t size;  // Of the payload.
  std::array<char, 40> purpose;

  [[nodiscard]] std::string_view doing() const { return purpose.data(); }
};

namespace {

/// Over all the other workers. Up to here, a second round trip costs more than the bytes do.
constexpr std::int64_t enclosed_bytes = 1 << 15;
constexpr std::int64_t longest_error = 1 << 10;

}  // namespace

std::string message_of_current_exception() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "it threw something that is no std::exception.";
  }
}

void Channel::seat(Mesh* mesh, const std::vector<int>& members) {
  mesh_ = mesh;
  members_ = members;
  index_ = static_cast<int>(std::ranges::find(members, job_.task) - members.begin());
  count_ = static_cast<int>(members.size());
  most_enclosed_ =
      round_up(std::max(enclosed_bytes / std::max(count_ - 1, 1), longest_error), cache_line);
  letters_.reserve(count_ * (std::int64_t{sizeof(Header)} + most_enclosed_));
  transfers_.assign(count_, {});
}

std::byte* Channel::letter(int worker) const {
  return letters_.data() + worker * (sizeof(Header) + most_enclosed_);
}

const Channel::Header& Channel::header(int worker) const {
  return *reinterpret_cast<const Header*>(letter(worker));
}

std::byte* Channel::enclosure(int worker) const { return letter(worker) + sizeof(Header); }

void Channel::swap() {
  transfers_[index_] = {};
  const auto has_bytes = [](const Transfer& each) { return !each.out.empty() || !each.in.empty(); };
  if (std::ranges::any_of(transfers_, has_bytes)) {
    mesh_->swap(lane_, transfers_, traffic_.seconds_waited);
  }
  for (const Transfer& transfer : transfers_) {
    traffic_.bytes_sent += std::ssize(transfer.out);
    traffic_.bytes_received += std::ssize(transfer.in);
  }
}

void Channel::swap_letters(Status status, const Topic& topic, std::span<const std::byte> payload) {
  const auto enclosed = [this](std::int64_t size) { return size <= most_enclosed_ ? size : 0; };
  auto* const own = new (letter(index_)) Header{status, topic.fingerprint, std::ssize(payload), {}};
  topic.purpose.copy(own->purpose.data(), own->purpose.size() - 1);
  std::copy_n(payload.begin(), enclosed(own->size), enclosure(index_));
  for (int worker = 0; worker < count_; ++worker) {
    transfers_[worker] = {{letter(index_), sizeof(Header) + enclosed(own->size)},
                          {letter(worker), sizeof(Header) + most_enclosed_}};
  }
  swap();
  for (int worker = 0; worker < count_; ++worker) {
    traffic_.bytes_received -=
        worker != index_ ? most_enclosed_ - enclosed(header(worker).size) : 0;
  }
}

int Channel::first_with(Status status) const {
  for (int worker = 0; worker < count_; ++worker) {
    if (header(worker).status == status) {
      return worker;
    }
  }
  return -1;
}

std::vector<std::string> Channel::meet(Status status, const Topic& topic,
                                       std::span<const std::byte> payload) {
  for (;;) {
    swap_letters(status, topic, payload);
    check_failures();
    const int asker = first_with(Status::asking);
    if (asker < 0) {
      check_topics();
      return {};
    }
    const std::uint64_t question = header(asker).fingerprint;
    std::vector<bool> wants(count_);
    for (int worker = 0; worker < count_; ++worker) {
      wants[worker] =
          header(worker).status == Status::asking && header(worker).fingerprint == question;
    }
    const std::string own = answer(question);
    swap_letters(Status::ready, {}, std::as_bytes(std::span(own)));
    check_failures();
    if (std::vector<std::string> answers = deliver(own, wants); wants[index_]) {
      return answers;
    }
  }
}

void Channel::check_failures() {
  if (const int failed = first_with(Status::failed); failed >= 0) {
    fail_together(text("multi-worker: {} failed: {}", name(failed),
                       as_text(Blob(enclosure(failed), header(failed).size))));
  }
}

void Channel::check_topics() {
  for (int worker = 1; worker < count_; ++worker) {
    if (header(worker).doing() != header(0).doing()) {
      fail_together(text(
          "multi-worker: {} is {}, but {} is {}. Every worker must take the same steps, and make "
          "the same calls between them.",
          name(0), header(0).doing(), name(worker), header(worker).doing()));
    }
    if (header(worker).fingerprint != header(0).fingerprint) {
      fail_together(text(
          "multi-worker: {} and {} differ {}: their ops, their learning rates, or the shapes of "
          "their batches or values are not the same. Use the same loss, schedule and batch in "
          "every worker.",
          name(0), name(worker), header(0).doing()));
    }
  }
}

/// After a meeting: the payloads of all, for the workers that want them.
std::vector<std::string> Channel::deliver(std::string_view own, const std::vector<bool>& wants) {
  std::vector<std::string> all(count_);
  for (int worker = 0; worker < count_; ++worker) {
    transfers_[worker] = {};
    if (wants[worker] && std::ssize(own) > most_enclosed_) {
      transfers_[worker].out = std::as_bytes(std::span(own));
    }
    const auto size = static_cast<std::size_t>(wants[index_] ? header(worker).size : 0);
    if (worker == index_) {
      all[worker] = own.substr(0, size);
    } else if (header(worker).size <= most_enclosed_) {
      all[worker] = as_text(Blob(enclosure(worker), size));
    } else {
      all[worker].resize(size);
      transfers_[worker].in = std::as_writable_bytes(std::span(all[worker]));
    }
  }
  swap();
  return all;
}

std::vector<std::string> Channel::gather(const Topic& topic, std::string_view bytes,
                                         std::vector<bool> wants) {
  meet(Status::ready, topic, std::as_bytes(std::span(bytes)));
  wants.resize(count_, true);
  return deliver(bytes, wants);
}

std::vector<std::string> Channel::ask(std::uint64_t question) {
  return meet(Status::asking, {"saving a trainer", question}, {});
}

void Channel::fail_together(const std::string& message) {
  ++shared_errors_;
  on_error(message);
  throw Error(message);
}

void Channel::share_error() {
  const std::string message = message_of_current_exception().substr(0, longest_error);
  meet(Status::failed, {}, std::as_bytes(std::span(message)));
}

std::span<const Part> Channel::collect(const Topic& topic, const Cut& cut, std::byte* values,
                                       std::int64_t count, std::int64_t size,
                                       std::span<const RowRange> runs) {
  std::vector<std::vector<RowRange>> subtrees(count_);
  std::int64_t most = 0;
  std::int64_t all = 0;
  for (int worker = 0; worker < count_; ++worker) {
    subtrees[worker] = cut.subtrees(worker);
    most = std::max(most, std::ssize(subtrees[worker]));
    all += std::ssize(subtrees[worker]);
  }
  const auto run_of = [&](int worker) { return runs.empty() ? RowRange{0, count} : runs[worker]; };
  const std::int64_t own = std::ssize(subtrees[index_]);
  const std::int64_t bytes = count * size;
  const bool is_enclosed = runs.empty() && most * bytes <= most_enclosed_;
  meet(Status::ready, {topic.purpose, topic.fingerprint * 31 + bytes},
       {values, static_cast<std::size_t>(is_enclosed ? own * bytes : 0)});

  const std::int64_t run_bytes = run_of(index_).count * size;
  scratch_.reserve(is_enclosed ? 0 : (all - own) * run_bytes);
  std::byte* room = scratch_.data();
  std::vector<std::size_t> firsts;  // By worker, among the parts.
  parts_.clear();
  for (int worker = 0; worker < count_; ++worker) {
    firsts.push_back(parts_.size());
    for (std::int64_t number = 0; number < std::ssize(subtrees[worker]); ++number) {
      parts_.push_back({subtrees[worker][number],
                        worker == index_ ? values + number * bytes + run_of(index_).first * size
                        : is_enclosed    ? enclosure(worker) + number * bytes
                                         : std::exchange(room, room + run_bytes)});
    }
  }
  for (std::int64_t number = 0; !is_enclosed && number < most; ++number) {
    for (int worker = 0; worker < count_; ++worker) {
      Transfer& transfer = transfers_[worker] = {};
      if (const RowRange run = run_of(worker); number < own) {
        transfer.out = std::span(values + number * bytes + run.first * size, run.count * size);
      }
      if (number < std::ssize(subtrees[worker])) {
        transfer.in = std::span(parts_[firsts[worker] + number].values, run_bytes);
      }
    }
    swap();
  }
  return parts_;
}

void Channel::post_runs(std::byte* values, std::span<const RowRange> runs, std::int64_t size) {
  const auto bytes_of = [&](int worker) {
    return std::span(values + runs[worker].first * size, runs[worker].count * size);
  };
  for (int worker = 0; worker < count_; ++worker) {
    transfers_[worker] =
        worker != index_ ? Transfer{bytes_of(index_), bytes_of(worker)} : Transfer();
  }
}

void Channel::share(std::byte* values, std::span<const RowRange> runs, std::int64_t size) {
  post_runs(values, runs, size);
  mesh_->swap(lane_, transfers_, traffic_.seconds_waited);
}

std::vector<RowRange> Channel::runs_for(std::int64_t count, std::int64_t size) const {
  std::vector<RowRange> runs;
  for (int worker = 0; count_ > 2 && count * size > most_enclosed_ && worker < count_; ++worker) {
    const std::int64_t first = count * worker / count_;
    runs.push_back({first, count * (worker + 1) / count_ - first});
  }
  return runs;
}

void Channel::scatter(const Topic& topic, const Cut& cut, std::byte* values,
                      std::span<const RowRange> runs, DType dtype) {
  const std::int64_t size = element_size(dtype);
  cpu::add_parts(collect(topic, cut, values, runs.back().end(), size, runs), dtype,
                 {0, runs[index_].count}, values + runs[index_].first * size);
}

void Channel::sum(const Topic& topic, const Cut* cut, std::byte* values, std::int64_t count,
                  DType dtype) {
  const Cut shares = cut != nullptr ? *cut : Cut::evenly(count_);
  const std::int64_t size = element_size(dtype);
  if (const std::vector<RowRange> runs = runs_for(count, size); !runs.empty()) {
    scatter(topic, shares, values, runs, dtype);
    post_runs(values, runs, size);
    swap();
  } else {
    cpu::add_parts(collect(topic, shares, values, count, size, {}), dtype, {0, count}, values);
  }
}

Channel::Lost Channel::sum(const Topic& topic, std::span<BFloat16> rounded, std::span<float> sums) {
  const auto widen = [](BFloat16 value) { return convert<float>(value); };
  auto* const values = reinterpret_cast<std::byte*>(rounded.data());
  const std::vector<RowRange> runs = runs_for(std::ssize(rounded), sizeof(BFloat16));
  const RowRange own = runs.empty() ? RowRange{0, std::ssize(rounded)} : runs[index_];
  static_cast<void>(
      collect(topic, Cut::evenly(count_), values, std::ssize(rounded), sizeof(BFloat16), runs));
  widened_.resize(parts_.size() * own.count);
  float* next = widened_.data();
  for (Part& part : parts_) {
    const auto* const narrow = reinterpret_cast<const BFloat16*>(part.values);
    part.values = reinterpret_cast<std::byte*>(next);
    next = std::transform(narrow, narrow + own.count, next, widen);
  }
  cpu::add_parts(parts_, float32, {0, own.count},
                 reinterpret_cast<std::byte*>(sums.data() + own.first));
  if (runs.empty()) {
    return {};
  }

  lost_.resize(own.count);
  for (std::int64_t at = own.first; at < own.end(); ++at) {
    rounded[at] = convert<BFloat16>(sums[at]);
    lost_[at - own.first] = sums[at] - widen(rounded[at]);
  }
  post_runs(values, runs, sizeof(BFloat16));
  swap();
  std::ranges::transform(rounded, sums.begin(), widen);
  return {own.first, lost_};
}

}  // namespace tensorlite::detail
