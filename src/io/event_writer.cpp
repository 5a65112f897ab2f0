#include <fcntl.h>
#include <tensorlite/io/event_writer.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <system_error>

#include "core/fail.h"
#include "io/files.h"
#include "io/protobuf.h"
#include "io/records.h"
#include "io/utf8.h"

namespace tensorlite {
namespace detail {
namespace {

/// The numbers of the fields, from TensorBoard's event.proto and summary.proto.
struct Event {
  enum : int { wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7 };
};
struct Summary {
  enum : int { value = 1 };
};
struct Value {
  enum : int { tag = 1, simple_value = 2 };
};
struct SessionLog {
  enum : int { status = 1 };
  enum : int { start = 1 };  // A status.
};

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

class EventFile {
 public:
  explicit EventFile(const std::filesystem::path& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) {
      fail("'{}': cannot create the folder for TensorBoard: {}. Choose another place.",
           folder.string(), error.message());
    }
    do {  // TensorBoard reads a folder's files in the order of their names.
      path_ = folder / text("events.out.tfevents.{:017.6f}.{}", wall_time(), getpid());
      file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    } while (file_.get() < 0 && (errno == EEXIST || errno == EINTR));
    if (file_.get() < 0) {
      fail_with(errno);
    }
  }

  /// Writes over what a failed call has left, so that the records stay readable.
  void write(std::int64_t step, int field, std::string_view contents) {
    std::string event;
    pbf_writer writer(event);
    writer.add_double(Event::wall_time, wall_time());
    writer.add_int64(Event::step, step);
    writer.add_bytes(field, contents);
    const std::string record = framed_record(event);
    for (std::size_t done = 0; done < record.size();) {
      const auto count = pwrite(file_.get(), &record[done], record.size() - done, size_ + done);
      if (count < 0 && errno != EINTR) {
        fail_with(errno);
      }
      done += std::max<ssize_t>(count, 0);
    }
    size_ += record.size();
  }

 private:
  [[noreturn]] void fail_with(int error) const {
    fail("{}: cannot write the file: {}. Check the disk and the folder's permissions.",
         path_.string(), std::generic_category().message(error));
  }

  std::filesystem::path path_;
  Descriptor file_;
  std::size_t size_ = 0;
};

}  // namespace detail

using detail::Event;
using detail::pbf_writer;

EventWriter::EventWriter(const std::filesystem::path& folder, std::int64_t first_step)
    : file_(std::make_unique<detail::EventFile>(folder)) {
  using detail::SessionLog;
  file_->write(0, Event::file_version, "brain.Event:2");
  std::string start;
  pbf_writer(start).add_enum(SessionLog::status, SessionLog::start);
  file_->write(first_step, Event::session_log, start);
}

EventWriter::EventWriter(EventWriter&& other) noexcept = default;
EventWriter& EventWriter::operator=(EventWriter&& other) & noexcept = default;
EventWriter::~EventWriter() = default;

void EventWriter::scalar(std::string_view tag, double value, std::int64_t step) {
  std::string summary;
  {
    pbf_writer outer(summary);
    pbf_writer entry(outer, detail::Summary::value);
    // A reader gives up on text that is not UTF-8.
    entry.add_string(detail::Value::tag, detail::escaped(tag));
    entry.add_float(detail::Value::simple_value, static_cast<float>(value));
  }
  file_->write(step, Event::summary, summary);
}

}  // namespace tensorlite
