#include "strategy/cluster/workers/buckets.h"

#include <algorithm>

#include "backends/cpu/parts.h"
#include "core/fail.h"

namespace tensorlite::detail {

void Buckets::plan(std::span<const Item> items, Piece piece, const std::optional<Cut>& cut) {
  worker_ = piece.index;
  cut_ = cut;
  subtrees_ = cut.value_or(Cut::evenly(piece.count)).subtrees(worker_);
  places_.clear();
  buckets_.clear();
  has_given_up_ = false;
  const auto travels_with = [](const Item& a, const Item& b) {
    return a.dtype == b.dtype && a.is_rounded == b.is_rounded &&
           a.slices.empty() == b.slices.empty();
  };
  for (const Item& item : items) {
    if (buckets_.empty() || !travels_with(item, places_.back().item) ||
        (buckets_.back().size * element_size(item.dtype) >= full_bytes && !is_small(item.size))) {
      buckets_.push_back({places_.size(), places_.size()});
    }
    Bucket& bucket = buckets_.back();
    ++bucket.end;
    ++bucket.missing;
    bucket.size += item.size;
    places_.push_back({item, buckets_.size() - 1});
  }
  std::int64_t bytes = 0;
  for (Bucket& bucket : buckets_) {
    bucket.offset = bytes;
    lay_out(bucket, piece.count);
    bytes += round_up(std::max<std::int64_t>(std::ssize(subtrees_), 1) * bucket.size *
                          element_size(places_[bucket.first].item.dtype),
                      cache_line);
  }
  memory_.reserve(bytes);
}

void Buckets::lay_out(Bucket& bucket, int workers) {
  const bool has_slices = !places_[bucket.first].item.slices.empty();
  std::int64_t next = 0;
  for (int worker = 0; worker < (has_slices ? workers : 1); ++worker) {
    const std::int64_t first = next;
    for (Place& place : places_of(bucket)) {
      if (!has_slices || worker == worker_) {
        place.offset = bucket.offset + next * element_size(place.item.dtype);
      }
      next += has_slices ? place.item.slices[worker].count : place.item.size;
    }
    if (has_slices) {
      bucket.runs.push_back({first, next - first});
    }
  }
  bucket.size = next;
}

void Buckets::supply(std::size_t item, std::span<const Part> parts) {
  std::unique_lock lock(mutex_);
  Place& place = places_[item];
  if (!place.parts) {
    place.parts = parts;
    if (--buckets_[place.bucket].missing == 0) {
      lock.unlock();
      changed_.notify_one();
    }
  }
}

void Buckets::fill(const Bucket& bucket) {
  std::byte* to = memory_.data() + bucket.offset;
  for (const RowRange subtree : subtrees_) {
    for (std::size_t run = 0; run < std::max<std::size_t>(bucket.runs.size(), 1); ++run) {
      for (const Place& place : places_of(bucket)) {
        const Item& item = place.item;
        const RowRange elements = item.slices.empty() ? RowRange{0, item.size} : item.slices[run];
        if (cut_) {
          cpu::add_parts(place.parts.value(), subtree, item.dtype, elements, to);
        } else {
          add_for_compression(place.parts.value(), item.dtype, item.size, to);
        }
        to += elements.count * element_size(item.dtype);
      }
    }
  }
}

void Buckets::sum(Channel& channel, const Topic& topic) {
  for (const Bucket& bucket : buckets_) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return bucket.missing == 0 || has_given_up_; });
    if (has_given_up_) {
      fail("its step was given up.");
    }
    lock.unlock();
    fill(bucket);
    const Item& first = places_[bucket.first].item;
    std::byte* const values = memory_.data() + bucket.offset;
    if (first.is_rounded) {
      sum_rounded(bucket, channel, topic);
    } else if (bucket.runs.empty()) {
      channel.sum(topic, cut_ ? &*cut_ : nullptr, values, bucket.size, first.dtype);
    } else {
      channel.scatter(topic, cut_.value(), values, bucket.runs, first.dtype);
    }
  }
}

void Buckets::start(Group& group, const Topic& topic) {
  sent_ = group.courier().post([this, &channel = group.background(), topic] {
    const std::int64_t before = channel.shared_errors();
    try {
      sum(channel, topic);
    } catch (...) {
      if (channel.shared_errors() == before) {
        channel.share_error();
      }
      throw;
    }
  });
}

void Buckets::give_up() {
  const std::lock_guard lock(mutex_);
  has_given_up_ = true;
  changed_.notify_one();
}

std::exception_ptr Buckets::join() {
  try {
    if (const std::shared_future<void> sent = std::exchange(sent_, {}); sent.valid()) {
      sent.get();
    }
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

void Buckets::sum_rounded(const Bucket& bucket, Channel& channel, const Topic& topic) {
  const std::span<float> sums(reinterpret_cast<float*>(sum_of(bucket.first)), bucket.size);
  const std::span<const Place> places = places_of(bucket);
  rounded_.resize(std::max(rounded_.size(), sums.size()));
  const std::span<BFloat16> rounded = std::span(rounded_).first(sums.size());
  std::int64_t first = 0;
  for (const Place& place : places) {
    feedback_.round(place.item.parameter, sums.subspan(first, place.item.size),
                    rounded.subspan(first, place.item.size));
    first += place.item.size;
  }
  const Channel::Lost lost = channel.sum(topic, rounded, sums);
  first = 0;
  for (const Place& place : places) {
    const std::int64_t begin = std::max(first, lost.first);
    const std::int64_t end =
        std::min(first + place.item.size, lost.first + std::ssize(lost.values));
    if (begin < end) {
      feedback_.add_lost(place.item.parameter, begin - first,
                         lost.values.subspan(begin - lost.first, end - begin));
    }
    first += place.item.size;
  }
}

}  // namespace tensorlite::detail
