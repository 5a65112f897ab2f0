#include "strategy/cluster/workers/mesh.h"

#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/store.h>
#include <gloo/transport/tcp/address.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/unbound_buffer.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "core/clock.h"
#include "core/fail.h"

namespace tensorlite::detail {
namespace {

using std::chrono::milliseconds;

/// The heartbeat decides when a peer is lost, so a slow one is waited for without end.
constexpr milliseconds forever = std::chrono::hours(24 * 365 * 10);
constexpr int attempts = 4;
constexpr int greeting_slot = 0;

/// Keeps the SIGPIPE of a write to a dead peer from this thread, without a handler.
class NoSigpipe {
 public:
  NoSigpipe() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }
  NoSigpipe(const NoSigpipe&) = delete;
  NoSigpipe& operator=(const NoSigpipe&) = delete;
  ~NoSigpipe() {
    if (sigismember(&before_, SIGPIPE) == 0) {
      const timespec at_once{};
      sigtimedwait(&pipe_, nullptr, &at_once);
      pthread_sigmask(SIG_SETMASK, &before_, nullptr);
    }
  }

 private:
  sigset_t pipe_{};
  sigset_t before_{};
};

using GlooAddress = gloo::transport::tcp::Address;

/// Gloo does not show its sockets, so one is found by its ends. A listening one has no other end.
/// Negative if there is none, or no /proc.
int find_socket(std::string_view own_end, std::string_view other_end) {
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", absent)) {
    const int number = std::stoi(entry.path().filename());
    const auto end_by = [number](auto get_name) {
      sockaddr_storage name{};
      socklen_t size = sizeof name;
      const bool has_one = get_name(number, reinterpret_cast<sockaddr*>(&name), &size) == 0 &&
                           (name.ss_family == AF_INET || name.ss_family == AF_INET6);
      return has_one ? GlooAddress(name).str() : std::string();
    };
    if (end_by(getsockname) == own_end && end_by(getpeername) == other_end) {
      return number;
    }
  }
  return -1;
}

/// Of two ends, Gloo has the higher one connect: by host, then by the port's bytes as they lie.
bool is_connecting_end(const GlooAddress& own, const GlooAddress& other) {
  const auto key = [](const sockaddr_storage& end) {
    const auto* const four = reinterpret_cast<const sockaddr_in*>(&end);
    const auto* const six = reinterpret_cast<const sockaddr_in6*>(&end);
    const auto bytes = [](const auto& host) {
      return std::string(reinterpret_cast<const char*>(&host), sizeof host);
    };
    return end.ss_family == AF_INET ? std::pair(bytes(four->sin_addr), four->sin_port)
                                    : std::pair(bytes(six->sin6_addr), six->sin6_port);
  };
  return key(own.getSockaddr()) > key(other.getSockaddr());
}

/// The connecting end listens too until it connects. What it has read from a stray by then, Gloo
/// takes for the start of the peer's first message, and it ends the process over the rest.
void require_unvisited(const GlooAddress& own) {
  pollfd listener{find_socket(own.str(), ""), POLLIN, 0};
  const bool is_visited = listener.fd < 0
                              ? std::filesystem::exists("/proc/self/fd")
                              : poll(&listener, 1, 0) != 0 || find_socket(own.str(), "") < 0;
  if (is_visited) {
    fail("something else connected to it first");
  }
}

/// The hub's store, with the keys of one attempt. A worker's number is the key of its addresses,
/// one for each other worker, and Gloo gets them just before it connects.
class Store final : public gloo::rendezvous::Store {
 public:
  Store(Control& control, int attempt, double seconds)
      : control_(control), prefix_(text("{}/", attempt)), seconds_(seconds) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    if (key == std::to_string(control_.job().task)) {
      addresses_ = data;
    }
    control_.set(prefix_ + key, {data.begin(), data.end()});
  }
  std::vector<char> get(const std::string& key) override {
    const std::optional<std::string> value = control_.get(prefix_ + key, seconds_);
    if (!value) {
      fail("worker {} did not give its address", key.substr(key.find('_') + 1));
    }
    std::vector<char> data(value->begin(), value->end());
    if (!addresses_.empty() && data.size() == addresses_.size() && key[0] >= '0' && key[0] <= '9') {
      const int own = control_.job().task;
      const int other = std::stoi(key);
      const GlooAddress own_end = address_in(addresses_, own, other);
      if (is_connecting_end(own_end, address_in(data, other, own))) {
        require_unvisited(own_end);
      }
    }
    return data;
  }
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) {
      get(key);
    }
  }
  void wait(const std::vector<std::string>& keys, const milliseconds& /*timeout*/) override {
    wait(keys);
  }

 private:
  [[nodiscard]] GlooAddress address_in(const std::vector<char>& all, int owner, int peer) const {
    const std::int64_t size = std::ssize(all) / (std::ssize(control_.job().workers) - 1);
    const auto first = all.begin() + size * (peer > owner ? peer - 1 : peer);
    return GlooAddress(std::vector(first, first + size));
  }

  Control& control_;
  std::vector<char> addresses_;
  std::string prefix_;
  double seconds_;
};

/// Gloo's I/O thread inherits its creator's signal mask and policy. Under the default policy it
/// preempts the thread that holds its lock, which costs a time slice for each message.
std::shared_ptr<gloo::transport::Device> make_device(const std::string& host) {
  std::shared_ptr<gloo::transport::Device> device;
  std::string error;
  start_quiet_thread([&] {
    const sched_param priority{};
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &priority);
    try {
      gloo::transport::tcp::attr attributes{host.c_str()};
      attributes.ai_socktype = attributes.ai_protocol = attributes.ai_addrlen = 0;
      attributes.ai_addr = {};
      device = gloo::transport::tcp::CreateDevice(attributes);
    } catch (const std::exception& thrown) {
      error = thrown.what();
    }
  }).join();
  if (!device) {
    fail("multi-worker: cannot use this host's address {}: {}", host, error);
  }
  return device;
}

struct Greeting {
  int worker = -1;
  std::array<char, 124> end{};  // The sender's end of the connection. Its last byte stays 0.
};

/// Gloo takes the first connection to each of its ports for the peer, so that has to be checked.
/// Returns the connections' sockets, by worker.
std::map<int, int> greet(gloo::Context& context, milliseconds patience) {
  std::vector<Greeting> said(context.size, {context.rank});
  std::vector<Greeting> heard(context.size);
  std::vector<std::unique_ptr<gloo::transport::UnboundBuffer>> buffers;
  for (int worker = 0; worker < context.size; ++worker) {
    if (worker != context.rank) {
      auto& end = said[worker].end;
      context.getPair(worker)->address().str().copy(end.data(), end.size() - 1);
      buffers.push_back(context.createUnboundBuffer(&heard[worker], sizeof(Greeting)));
      buffers.back()->recv(worker, greeting_slot);
      buffers.push_back(context.createUnboundBuffer(&said[worker], sizeof(Greeting)));
      buffers.back()->send(worker, greeting_slot);
    }
  }
  for (std::size_t index = 0; index < buffers.size(); index += 2) {
    buffers[index]->waitRecv(patience);
    buffers[index + 1]->waitSend(patience);
  }
  std::map<int, int> sockets;
  for (int worker = 0; worker < context.size; ++worker) {
    if (worker == context.rank) {
      continue;
    }
    if (heard[worker].worker != worker || heard[worker].end.back() != 0) {
      fail("something else answered for worker {}", worker);
    }
    sockets[worker] = find_socket(said[worker].end.data(), heard[worker].end.data());
  }
  return sockets;
}

}  // namespace

/// The buffers of one swap, whose waits `interrupt` can end.
class Mesh::Posted {
 public:
  Posted(Mesh& mesh, std::span<const Transfer> transfers) : mesh_(mesh) {
    const auto wrap = [&](std::span<const std::byte> bytes) {
      buffers_.push_back(bytes.empty() ? nullptr
                                       : mesh.context_->createUnboundBuffer(
                                             const_cast<std::byte*>(bytes.data()), bytes.size()));
    };
    for (const Transfer& transfer : transfers) {
      wrap(transfer.in);
      wrap(transfer.out);
    }
    const std::lock_guard lock(mesh_.mutex_);
    for (const std::unique_ptr<Buffer>& buffer : buffers_) {
      if (buffer) {
        mesh_.posted_.push_back(buffer.get());
      }
    }
  }
  Posted(const Posted&) = delete;
  Posted& operator=(const Posted&) = delete;
  ~Posted() {
    const std::lock_guard lock(mesh_.mutex_);
    for (const std::unique_ptr<Buffer>& buffer : buffers_) {
      std::erase(mesh_.posted_, buffer.get());
    }
  }

  [[nodiscard]] Buffer* in(int worker) const { return buffers_[2 * worker].get(); }
  [[nodiscard]] Buffer* out(int worker) const { return buffers_[2 * worker + 1].get(); }

 private:
  Mesh& mesh_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
};

Mesh::Mesh(Control& control) : control_(control) {
  connect();
  control_.on_end([this] { interrupt(); });
  control_.watch(sockets_);
  if (std::ranges::any_of(sockets_, [](const auto& entry) { return entry.second < 0; })) {
    control_.say("cannot find its connections in /proc, so only the link to the chief is watched");
  }
}

Mesh::~Mesh() {
  control_.on_end({});
  control_.watch({});
  const NoSigpipe no_sigpipe;
  context_.reset();
}

void Mesh::connect() {
  const NoSigpipe no_sigpipe;
  const Job& job = control_.job();
  const auto count = static_cast<int>(job.workers.size());
  std::shared_ptr<gloo::transport::Device> device = make_device(control_.own_host());
  std::string obstacle;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    // Gloo waits five times as long as this for a connection.
    const milliseconds patience(400 << attempt);
    const auto context = std::make_shared<gloo::rendezvous::Context>(job.task, count);
    std::string outcome;
    try {
      Store store(control_, attempt, job.options.peer_timeout_seconds);
      context->setTimeout(patience);
      context->connectFullMesh(store, device);
      sockets_ = greet(*context, 5 * patience);
    } catch (const std::exception& error) {
      outcome = text("{} could not connect: {}", job.worker_name(job.task),
                     std::string_view(error.what()));
    }
    control_.set(text("{}/outcome/{}", attempt, job.task), outcome);
    obstacle.clear();
    for (int worker = 0; worker < count; ++worker) {
      const std::string theirs =
          control_.get(text("{}/outcome/{}", attempt, worker), job.options.start_timeout_seconds)
              .value_or(job.worker_name(worker) + " did not finish connecting");
      obstacle = obstacle.empty() ? theirs : obstacle;
    }
    if (obstacle.empty()) {
      context_ = context;
      return;
    }
  }
  fail("multi-worker: {}. Workers need all their ports open to each other.", obstacle);
}

void Mesh::interrupt() {
  const std::lock_guard lock(mutex_);
  for (Buffer* buffer : posted_) {
    buffer->abortWaitRecv();
    buffer->abortWaitSend();
  }
}

void Mesh::swap(int lane, std::span<const Transfer> transfers, std::span<double> waited) {
  const NoSigpipe no_sigpipe;
  const int count = context_->size;
  const std::uint64_t slot = greeting_slot + 1 + lane;
  const bool tells = lane == 0 && !is_leaving_;
  int worker = 0;
  std::string symptom = "the wait was ended";
  try {
    const Posted posted(*this, transfers);
    control_.check();  // After posting, so that an ending is either seen here or interrupts.
    // Each starts with its neighbour, so that they do not all send to the same worker first.
    for (int offset = 1; offset < count; ++offset) {
      worker = (context_->rank + offset) % count;
      if (Buffer* const buffer = posted.in(worker)) {
        buffer->recv(worker, slot);
      }
      if (Buffer* const buffer = posted.out(worker)) {
        buffer->send(worker, slot);
      }
    }
    for (worker = 0; worker < count; ++worker) {
      const Clock::time_point start = Clock::now();
      if (tells) {
        control_.note_wait(worker);
      }
      if ((posted.in(worker) != nullptr && !posted.in(worker)->waitRecv(forever)) ||
          (posted.out(worker) != nullptr && !posted.out(worker)->waitSend(forever))) {
        break;
      }
      waited[worker] += seconds_since(start);
    }
  } catch (const std::exception& error) {
    symptom = error.what();
  }
  if (tells) {
    control_.note_wait(-1);
  }
  if (worker == count) {
    return;
  }
  const Job& job = control_.job();
  symptom = text("the connection from {} to {} broke: {}", job.worker_name(job.task),
                 job.worker_name(worker), symptom);
  if (is_leaving_) {
    fail("multi-worker: {}.", symptom);
  }
  try {
    control_.fail_after(symptom);
  } catch (const Error&) {
    context_->closeConnections();  // Or Gloo's thread would spin on what nobody is to read.
    throw;
  }
}

}  // namespace tensorlite::detail
