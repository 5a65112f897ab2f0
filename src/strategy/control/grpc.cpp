// Lines as gRPC streams. No other file includes gRPC.

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <atomic>
#include <list>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <thread>

#include "io/files.h"
#include "strategy/control/line.h"
#include "strategy/control/quiet_thread.h"

namespace tensorlite::detail {
namespace {

constexpr const char* method = "/tensorlite.wire.Control/Converse";
constexpr std::size_t most_lines = 1 << 14;

int milliseconds(double seconds) { return static_cast<int>(std::clamp(seconds, 0.01, 1e6) * 1000); }
auto from_now(std::chrono::milliseconds span) { return std::chrono::system_clock::now() + span; }

/// With fewer of the pings' settings, a cut link goes unnoticed or a healthy call is dropped.
std::vector<std::pair<const char*, int>> settings_of(const Job& job) {
  const double timeout = job.options.peer_timeout_seconds;
  return {{GRPC_ARG_KEEPALIVE_TIME_MS, milliseconds(0.2 * timeout)},
          {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, milliseconds(0.6 * timeout)},
          {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
          {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
          {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0},
          {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1},
          {GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, milliseconds(std::max(timeout, 1.0))},
          {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, most_message_bytes},
          {GRPC_ARG_ENABLE_HTTP_PROXY, 0},
          {GRPC_ARG_ENABLE_RETRIES, 0},
          {GRPC_ARG_ALLOW_REUSEPORT, 0},
          {GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1}};
}

std::string pem_file(const std::string& path) {
  std::string contents = read_whole_file(path);
  if (contents.find("-----BEGIN ") == std::string::npos) {
    fail("{}: this is no PEM file. Give a certificate or a key as text.", path);
  }
  return contents;
}

/// The head, the key and length of the field `tensors`, and those where they lie.
grpc::ByteBuffer serialised(Message message) {
  std::string head = message->head.SerializeAsString();
  protozero::add_varint_to_buffer(&head, Envelope::kTensorsFieldNumber << 3 | 2);
  protozero::add_varint_to_buffer(&head, message->tensors.size());
  // gRPC may outlast the line, and lets go on a thread of its own. ThreadSanitizer cannot see into
  // it, so the handing over is an atomic of ours.
  using Owner = std::atomic<Message*>;
  const std::string& tensors = message->tensors;
  auto* const owner = new Owner;
  owner->store(new Message(std::move(message)));
  const auto let_go = [](void* each) {
    delete static_cast<Owner*>(each)->load();
    delete static_cast<Owner*>(each);
  };
  const std::array slices{grpc::Slice(head), grpc::Slice(const_cast<char*>(tensors.data()),
                                                         tensors.size(), let_go, owner)};
  return {slices.data(), slices.size()};
}

/// What both ends do. A line has a queue of its own, which only its thread waits on.
template <class Stream>
class StreamLine : public Line {
 public:
  void send(Message message) override {
    if (finish(writing_) && fault_.empty()) {
      stream().Write(serialised(std::move(message)), start(writing_));
      start_reading();
    }
  }

  [[nodiscard]] Message receive() override {
    start_reading();
    const auto deadline = from_now(longest_wait);
    while (reading_ && step(deadline)) {
    }
    if (reading_ || !incoming_.Valid()) {
      return nullptr;
    }
    grpc::ByteBuffer bytes;
    bytes.Swap(&incoming_);
    grpc::ProtoBufferReader reader(&bytes);
    const Draft parcel = draft();
    if (!parcel->head.ParseFromZeroCopyStream(&reader)) {
      fault_ = "a message is malformed";
      return nullptr;
    }
    parcel->tensors.swap(*parcel->head.mutable_tensors());
    return parcel;
  }

  [[nodiscard]] std::string fault() const override { return fault_; }

 protected:
  virtual Stream& stream() = 0;

  /// An operation's tag is the flag that says that it is under way.
  static void* start(bool& flag) { return &(flag = true); }

  /// Takes one completion. False if there was none by the deadline.
  bool step(std::chrono::system_clock::time_point deadline) {
    void* tag = nullptr;
    bool succeeded = false;
    if (queue_.AsyncNext(&tag, &succeeded, deadline) != grpc::CompletionQueue::GOT_EVENT) {
      return false;
    }
    *static_cast<bool*>(tag) = false;
    if (!succeeded && tag == &reading_) {
      incoming_.Clear();
      fault_ = "the connection was closed";
    }
    return true;
  }

  bool finish(const bool& flag, std::chrono::milliseconds patience = std::chrono::hours(1)) {
    const auto deadline = from_now(patience);
    while (flag && step(deadline)) {
    }
    return !flag;
  }

  /// Once the call has been cancelled or finished.
  void drain() {
    finish(reading_);
    finish(writing_);
    finish(ending_);
    queue_.Shutdown();
    static_cast<void>(step(from_now({})));
  }

  grpc::CompletionQueue queue_;
  bool reading_ = false;
  bool writing_ = false;
  bool ending_ = false;
  std::string fault_;

 private:
  void start_reading() {
    if (!reading_ && !incoming_.Valid() && fault_.empty()) {
      stream().Read(&incoming_, start(reading_));
    }
  }

  grpc::ByteBuffer incoming_;
};

class CallingLine final : public StreamLine<grpc::GenericClientAsyncReaderWriter> {
 public:
  explicit CallingLine(std::shared_ptr<grpc::Channel> channel) : stub_(std::move(channel)) {
    context_.set_initial_metadata_corked(true);  // The call starts with its first message.
    stream_ = stub_.PrepareCall(&context_, method, &queue_);
    stream_->StartCall(nullptr);
  }
  ~CallingLine() override {
    context_.TryCancel();
    end();
    drain();
  }

  [[nodiscard]] Message receive() override {
    Message message = StreamLine::receive();
    if (!fault_.empty()) {
      end();
    }
    return message;
  }

 private:
  grpc::GenericClientAsyncReaderWriter& stream() override { return *stream_; }

  void end() {
    if (!std::exchange(has_ended_, true)) {
      finish(reading_);
      finish(writing_);
      stream_->Finish(&status_, start(ending_));
      finish(ending_);
      fault_ = status_.ok() ? fault_ : status_.error_message();
    }
  }

  grpc::GenericStub stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::Status status_;
  bool has_ended_ = false;
};

class CalledLine final : public StreamLine<grpc::GenericServerAsyncReaderWriter> {
 public:
  ~CalledLine() override {
    if (is_accepted_) {
      finish(writing_, std::chrono::seconds(1));  // The last reply, which may be a refusal.
      if (fault_.empty() && !writing_) {
        stream_.Finish(grpc::Status::OK, start(ending_));
        finish(ending_, std::chrono::seconds(1));
      }
      context_.TryCancel();
    }
    drain();
  }

  /// False once the server has been shut down.
  bool accept(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& calls) {
    service.RequestCall(&context_, &stream_, &queue_, &calls, this);
    void* tag = nullptr;
    return calls.Next(&tag, &is_accepted_) && is_accepted_;
  }
  [[nodiscard]] bool is_ours() const { return context_.method() == method; }

 private:
  grpc::GenericServerAsyncReaderWriter& stream() override { return stream_; }

  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  bool is_accepted_ = false;
};

std::shared_ptr<grpc::ServerCredentials> server_credentials(const StrategyOptions& options) {
  if (options.tls_certificate.empty() && options.tls_key.empty() && options.tls_authority.empty()) {
    return grpc::InsecureServerCredentials();
  }
  if (options.tls_certificate.empty() || options.tls_key.empty()) {
    fail("for TLS, a process that listens needs both tls_certificate and tls_key. Give them.");
  }
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({pem_file(options.tls_key), pem_file(options.tls_certificate)});
  return grpc::SslServerCredentials(tls);
}

class Listener {
 public:
  Listener(const Job& job, const std::string& address, std::function<void(Line&)> converse)
      : converse_(std::move(converse)) {
    grpc::ServerBuilder builder;
    for (const auto& setting : settings_of(job)) {
      builder.AddChannelArgument(setting.first, setting.second);
    }
    builder.AddListeningPort(address, server_credentials(job.options));
    builder.RegisterAsyncGenericService(&service_);
    calls_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (!server_) {
      close_calls();
      fail("cannot listen on {}. Check that the port is free{}.", address,
           job.options.tls_key.empty() ? "" : ", and that the key is the certificate's");
    }
    acceptor_ = start_quiet_thread([this] { accept(); });
  }

  ~Listener() {
    server_->Shutdown(from_now(longest_wait));
    acceptor_.join();
    close_calls();
  }

 private:
  struct Conversation {
    std::atomic<bool> is_over = false;
    std::jthread thread;
  };

  void accept() {
    std::list<Conversation> conversations;
    for (auto line = std::make_unique<CalledLine>(); line->accept(service_, *calls_);
         line = std::make_unique<CalledLine>()) {
      conversations.remove_if([](const Conversation& each) { return each.is_over.load(); });
      if (!line->is_ours() || conversations.size() == most_lines) {
        continue;
      }
      Conversation& conversation = conversations.emplace_back();
      try {
        conversation.thread = std::jthread([this, &conversation, own = std::move(line)]() mutable {
          converse_(*own);
          own.reset();
          conversation.is_over = true;
        });
      } catch (const std::system_error&) {  // No thread to be had: the caller dials again.
        conversations.pop_back();
      }
    }
  }

  void close_calls() {
    calls_->Shutdown();
    void* tag = nullptr;
    for (bool succeeded = false; calls_->Next(&tag, &succeeded);) {
    }
  }

  std::function<void(Line&)> converse_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> calls_;
  std::unique_ptr<grpc::Server> server_;
  std::thread acceptor_;
};

}  // namespace

std::unique_ptr<Line> open_line(const Job& job, const std::string& target, const Address& address) {
  const StrategyOptions& options = job.options;
  if (options.tls_authority.empty() && !(options.tls_certificate + options.tls_key).empty()) {
    fail(
        "for TLS, a process needs tls_authority, by which it checks those that it calls. Give it.");
  }
  grpc::ChannelArguments arguments;
  for (const auto& setting : settings_of(job)) {
    arguments.SetInt(setting.first, setting.second);
  }
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, to_string(address));  // For the certificate.
  return std::make_unique<CallingLine>(grpc::CreateCustomChannel(
      target,
      options.tls_authority.empty()
          ? grpc::InsecureChannelCredentials()
          : grpc::SslCredentials({pem_file(options.tls_authority), "", ""}),
      arguments));
}

std::shared_ptr<void> listen_to_all(const Job& job, const Address& numeric,
                                    std::function<void(Line&)> converse) {
  return std::make_shared<Listener>(job, to_string(numeric), std::move(converse));
}

}  // namespace tensorlite::detail
