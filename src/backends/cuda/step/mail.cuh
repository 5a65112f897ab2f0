#pragma once

// What the first kernel of a run does with its mail.

#include "backends/cuda/intrinsics.cuh"
#include "backends/cuda/step/mail.h"

namespace tensorlite::detail::cuda {

template <class Word>
__device__ __forceinline__ void copy_as(std::byte* to, const std::byte* from, std::int64_t bytes,
                                        std::int64_t first, std::int64_t stride) {
#pragma unroll 1
  for (std::int64_t at = first; at < bytes / std::int64_t{sizeof(Word)}; at += stride) {
    reinterpret_cast<Word*>(to)[at] = reinterpret_cast<const Word*>(from)[at];
  }
}

/// Thread `first` of `stride` takes part in a copy, in the widest words that it allows.
__device__ __forceinline__ void copy_bytes(std::byte* to, const std::byte* from, std::int64_t bytes,
                                           std::int64_t first, std::int64_t stride) {
  struct alignas(16) Sixteen {
    std::uint64_t halves[2];
  };
  const auto bits = reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from) |
                    static_cast<std::uintptr_t>(bytes);
  if (bits % 16 == 0) {
    copy_as<Sixteen>(to, from, bytes, first, stride);
  } else if (bits % 4 == 0) {
    copy_as<std::uint32_t>(to, from, bytes, first, stride);
  } else {
    copy_as<std::byte>(to, from, bytes, first, stride);
  }
}

/// All threads of the grid call it. Later kernels find the copies made, and once a block has met at
/// a barrier, its faults name the right step.
template <class AnyMail>
__device__ __forceinline__ void deliver(const AnyMail& mail) {
  const std::int64_t threads = std::int64_t{gridDim.x} * blockDim.x;
  // Each copy starts at another warp, so that small ones wait for memory side by side.
  std::int64_t first = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  for (std::int64_t at = 0; at < mail.used;
       first = first >= 32 ? first - 32 : first - 32 + threads) {
    const std::uint64_t to = mail.words[at];
    const std::uint64_t from = mail.words[at + 1];
    const auto bytes = static_cast<std::int64_t>(mail.words[at + 2]);
    at += 3;
    if (from != 0) {
      copy_bytes(reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from), bytes,
                 first, threads);
      continue;
    }
#pragma unroll 1
    for (std::int64_t byte = first; byte < bytes; byte += threads) {
      reinterpret_cast<std::uint8_t*>(to)[byte] =
          static_cast<std::uint8_t>(mail.words[at + byte / 8] >> (byte % 8 * 8));
    }
    at += (bytes + 7) / 8;
  }

  if (threadIdx.x == blockDim.x - 1 && mail.step >= 0) {
    mail.status->step = mail.step;
    if (mail.upstream != nullptr && mail.upstream->is_faulty != 0) {
      raise(mail.status, *mail.upstream->report);
    }
  }
}

}  // namespace tensorlite::detail::cuda
