#include "backends/cuda/step/mailer.h"

#include <algorithm>
#include <cstring>

#include "backends/cuda/copies.h"

namespace tensorlite::detail::cuda {

void Mailer::begin(Status* status, const Status* upstream, std::int64_t step) {
  mail_.upstream = upstream;
  mail_.status = status;
  mail_.step = step;
  std::fill_n(mail_.words, std::exchange(mail_.used, 0), 0);
  parcels_.clear();
  uploader_.clear();
}

void Mailer::send(std::byte* to, const void* values, std::int64_t bytes) {
  const auto* const from = static_cast<const std::byte*>(values);
  if (bytes > most_in_argument) {
    parcels_.push_back({Parcel::Source::upload, to, from, bytes, uploader_.add(from, bytes)});
  } else if (bytes > 0) {
    parcels_.push_back({Parcel::Source::argument, to, from, bytes});
  }
}

void Mailer::move(std::byte* to, const std::byte* from, std::int64_t bytes) {
  if (bytes > 0) {
    parcels_.push_back({Parcel::Source::device, to, from, bytes});
  }
}

std::int64_t Mailer::words() const {
  std::int64_t words = 0;
  for (const Parcel& parcel : parcels_) {
    words += parcel.words();
  }
  return words;
}

int Mailer::blocks() const {
  constexpr std::int64_t bytes_per_block = 4096;
  std::int64_t bytes = 0;
  for (const Parcel& parcel : parcels_) {
    bytes += parcel.bytes;
  }
  return static_cast<int>(
      std::clamp<std::int64_t>(ceil_div(bytes, bytes_per_block), 1, 4 * gpu_->multiprocessors));
}

void Mailer::seal(std::int64_t capacity) {
  const std::byte* const uploaded = uploader_.send();
  for (const Parcel& parcel : parcels_) {
    const bool is_argument = parcel.source == Parcel::Source::argument;
    const std::byte* const from =
        parcel.source == Parcel::Source::upload ? uploaded + parcel.upload_offset : parcel.from;
    if (mail_.used + parcel.words() > capacity) {
      if (is_argument) {
        gpu_->upload(parcel.to, from, parcel.bytes);
      } else {
        gpu_->use();
        TENSORLITE_CUDA(cudaMemcpyAsync, parcel.to, from, parcel.bytes, cudaMemcpyDeviceToDevice,
                        gpu_->stream);
      }
      continue;
    }
    std::uint64_t* const words = mail_.words + mail_.used;
    words[0] = reinterpret_cast<std::uintptr_t>(parcel.to);
    words[1] = is_argument ? 0 : reinterpret_cast<std::uintptr_t>(from);
    words[2] = parcel.bytes;
    if (is_argument) {
      std::memcpy(words + 3, from, parcel.bytes);
    }
    mail_.used += parcel.words();
  }
}

}  // namespace tensorlite::detail::cuda
