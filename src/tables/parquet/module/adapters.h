#pragma once

// The library's functions as Arrow's files, and Arrow's statuses as exceptions.

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/result.h>

#include <algorithm>
#include <exception>

#include "tables/parquet/module.h"

namespace tensorlite::detail {

/// Arrow's own allocator would keep what reading frees from the training that follows.
inline arrow::MemoryPool* pool() { return arrow::system_memory_pool(); }

inline void check(const arrow::Status& status) {
  if (!status.ok()) {
    throw ParquetFailure(status.message());
  }
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

/// Carries an exception of the library's past Arrow's code, which expects a status.
class Relay {
 public:
  template <class Call>
  arrow::Status call_library(const Call& call) {
    try {
      call();
      return arrow::Status::OK();
    } catch (...) {
      thrown_ = std::current_exception();
      return arrow::Status::IOError("tensorlite failed");
    }
  }

  /// Throws what the library threw meanwhile, or else ParquetFailure.
  template <class Call>
  void call_arrow(const Call& call) {
    try {
      call();
    } catch (const std::exception& failure) {
      if (thrown_) {
        std::rethrow_exception(thrown_);
      }
      throw ParquetFailure(failure.what());
    }
  }

 private:
  std::exception_ptr thrown_;
};

class Source final : public arrow::io::RandomAccessFile {
 public:
  Source(ReadBytes read, std::int64_t size, Relay& relay)
      : read_(std::move(read)), size_(size), relay_(relay) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Result<std::int64_t> GetSize() override { return size_; }

  arrow::Status Seek(std::int64_t position) override {
    if (position < 0 || position > size_) {
      return arrow::Status::IOError("An offset lies outside the file");
    }
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<std::int64_t> Read(std::int64_t wanted, void* into) override {
    const std::span bytes(static_cast<char*>(into), available(wanted));
    ARROW_RETURN_NOT_OK(relay_.call_library([&] { read_(position_, bytes); }));
    position_ += std::ssize(bytes);
    return std::ssize(bytes);
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t wanted) override {
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                          arrow::AllocateBuffer(available(wanted), pool()));
    ARROW_RETURN_NOT_OK(Read(buffer->size(), buffer->mutable_data()));
    return buffer;
  }

 private:
  [[nodiscard]] std::int64_t available(std::int64_t wanted) const {
    return std::clamp<std::int64_t>(wanted, 0, size_ - position_);
  }

  ReadBytes read_;
  std::int64_t size_;
  Relay& relay_;
  std::int64_t position_ = 0;
};

class Sink final : public arrow::io::OutputStream {
 public:
  Sink(WriteBytes write, Relay& relay) : write_(std::move(write)), relay_(relay) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return size_; }

  arrow::Status Write(const void* bytes, std::int64_t count) override {
    size_ += count;
    return relay_.call_library(
        [&] { write_(std::string_view(static_cast<const char*>(bytes), count)); });
  }

 private:
  WriteBytes write_;
  Relay& relay_;
  std::int64_t size_ = 0;
};

}  // namespace tensorlite::detail
