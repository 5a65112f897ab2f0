#include "strategy/cluster/workers/mesh.h"

#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/store.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/unbound_buffer.h>
#include <pthread.h>

#include <array>
#include <csignal>

#include "strategy/control/quiet_thread.h"

namespace tensorlite::detail {
namespace {

using std::chrono::milliseconds;

/// The heartbeat decides when a peer is lost, so a slow one is waited for without end.
constexpr milliseconds forever = std::chrono::hours(24 * 365 * 10);
constexpr int attempts = 3;
constexpr int greeting_lane = 2;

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

/// The hub's store, with the keys of one attempt.
class Store final : public gloo::rendezvous::Store {
 public:
  Store(Control& control, std::string prefix) : control_(control), prefix_(std::move(prefix)) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    control_.set(prefix_ + key, {data.begin(), data.end()});
  }
  std::vector<char> get(const std::string& key) override {
    const auto value = control_.get(prefix_ + key, control_.job().options.peer_timeout_seconds);
    if (!value) {
      fail("another did not give its address");
    }
    return {value->begin(), value->end()};
  }
  void wait(const std::vector<std::string>& keys) override {
    std::ranges::for_each(keys, [this](const std::string& key) { get(key); });
  }
  void wait(const std::vector<std::string>& keys, const milliseconds& /*timeout*/) override {
    wait(keys);
  }

 private:
  Control& control_;
  std::string prefix_;
};

/// Gloo takes its store by reference until 2025, and by pointer since.
void connect_all(auto& context, const std::shared_ptr<Store>& store, auto& device) {
  if constexpr (requires { context.connectFullMesh(store, device); }) {
    context.connectFullMesh(store, device);
  } else {
    context.connectFullMesh(*store, device);
  }
}

/// Gloo's I/O thread inherits its creator's signal mask and policy. Under the default policy it
/// preempts the thread that holds its lock, which costs a time slice for each message.
std::shared_ptr<gloo::transport::Device> make_device(const std::string& host) {
  std::shared_ptr<gloo::transport::Device> device;
  std::string error;
  start_quiet_thread([&] {
    const sched_param priority{};
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &priority);
    try {
      gloo::transport::tcp::attr attributes;
      attributes.hostname = host;
      attributes.ai_socktype = attributes.ai_protocol = attributes.ai_addrlen = 0;
      attributes.ai_addr = {};
      device = gloo::transport::tcp::CreateDevice(attributes);
    } catch (const std::exception& thrown) {
      error = thrown.what();
    }
  }).join();
  if (!device) {
    fail("cannot use this host's address {}: {}", host, error);
  }
  return device;
}

/// Gloo may take a stranger's connection for a peer's, so that has to be checked.
void greet(gloo::Context& context, milliseconds patience) {
  int own = context.rank;
  std::vector<int> heard(context.size, -1);
  std::vector<std::unique_ptr<gloo::transport::UnboundBuffer>> buffers(2 * context.size);
  for (int other = 0; other < context.size; ++other) {
    if (other != own) {
      (buffers[2 * other] = context.createUnboundBuffer(&heard[other], sizeof own))
          ->recv(other, greeting_lane);
      (buffers[2 * other + 1] = context.createUnboundBuffer(&own, sizeof own))
          ->send(other, greeting_lane);
    }
  }
  for (int other = 0; other < context.size; ++other) {
    if (other != own && !(buffers[2 * other]->waitRecv(patience) &&
                          buffers[2 * other + 1]->waitSend(patience) && heard[other] == other)) {
      fail("something else answered for another worker");
    }
  }
}

}  // namespace

Mesh::Mesh(Control& control, const wire::Members& members)
    : control_(control),
      members_(members.indices().begin(), members.indices().end()),
      place_(static_cast<int>(std::ranges::find(members_, control.job().task) - members_.begin())) {
  connect(text("{}/", members.generation()));
  control_.on_change([this] { interrupt(); });
  if (contexts_[1] && place_ > 0) {
    beating_ = start_quiet_thread([this] { beat(); });
  }
}

Mesh::~Mesh() {
  control_.on_change({});
  is_closing_ = true;
  interrupt();
  closed_.notify_all();
  if (beating_.joinable()) {
    beating_.join();
  }
  const NoSigpipe no_sigpipe;
  contexts_ = {};
}

std::string Mesh::vote(const std::string& key, const std::string& value) {
  control_.set(text("{}/{}", key, control_.job().task), value);
  std::string first;
  for (const int worker : members_) {
    control_.note_wait(Control::in_sum, worker);
    const std::string theirs = control_.get(text("{}/{}", key, worker), 1e8).value();
    first = first.empty() ? theirs : first;
  }
  control_.note_wait(Control::in_sum, -1);
  return first;
}

void Mesh::connect(const std::string& prefix) {
  const NoSigpipe no_sigpipe;
  const Job& job = control_.job();
  const auto count = static_cast<int>(members_.size());
  // Gloo's ports open only once all are ready, as they cannot tell a stranger from a worker.
  std::string obstacle = vote(prefix + "ready", "");
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const milliseconds patience(1000 << attempt);  // Gloo waits five times as long to connect.
    decltype(contexts_) made;
    try {
      std::shared_ptr<gloo::transport::Device> device = make_device(control_.own_host());
      for (int index = 0; index < (count > 2 ? 2 : 1); ++index) {
        const auto context = std::make_shared<gloo::rendezvous::Context>(place_, count);
        context->setTimeout(patience);
        connect_all(*context,
                    std::make_shared<Store>(control_, text("{}{}/{}/", prefix, attempt, index)),
                    device);
        greet(*context, 5 * patience);
        made[index] = context;
      }
      obstacle.clear();
    } catch (const std::exception& error) {
      made = {};
      control_.check();
      obstacle = text("{} could not connect: {}", job.worker_name(job.task),
                      std::string_view(error.what()));
    }
    if (obstacle = vote(text("{}{}/outcome", prefix, attempt), obstacle); obstacle.empty()) {
      contexts_ = made;
      return;
    }
  }
  control_.fail_after(members_.back(),
                      obstacle + ". Workers need all their ports open to each other");
}

/// The hub watches the links to the chief. Both ends of any other that is cut are the first to miss
/// a beat, since those who wait for them have had one more.
void Mesh::beat() {
  const std::chrono::duration<double> period(control_.job().options.peer_timeout_seconds / 10);
  std::vector<std::byte> bytes(members_.size());
  std::vector<Transfer> transfers(members_.size());
  for (int other = 1; other < std::ssize(members_); ++other) {
    transfers[other] = other == place_ ? Transfer() : Transfer{{&bytes[0], 1}, {&bytes[other], 1}};
  }
  std::vector<double> waited(control_.job().workers.size());
  for (std::string symptom; carry(beat_lane, transfers, waited, symptom) < 0;) {
    std::unique_lock lock(mutex_);
    closed_.wait_for(lock, period, [this] { return is_closing_.load(); });
  }
}

void Mesh::interrupt() {
  const std::lock_guard lock(mutex_);
  for (const std::vector<std::unique_ptr<Buffer>>& lane : posted_) {
    for (const std::unique_ptr<Buffer>& buffer : lane) {
      if (buffer) {
        buffer->abortWaitRecv();
        buffer->abortWaitSend();
      }
    }
  }
}

int Mesh::carry(int lane, std::span<const Transfer> transfers, std::span<double> waited,
                std::string& symptom) {
  const NoSigpipe no_sigpipe;
  const auto count = static_cast<int>(members_.size());
  const auto note_wait = [&](int worker) {
    if (lane != 1) {
      control_.note_wait(lane == 0 ? Control::in_sum : Control::for_beat, worker);
    }
  };
  // By member: what comes from it, and what goes to it. Only this thread changes them.
  const std::vector<std::unique_ptr<Buffer>>& posted = posted_[lane];
  const auto post = [&](std::vector<std::unique_ptr<Buffer>> buffers) {
    const std::lock_guard lock(mutex_);
    posted_[lane].swap(buffers);
  };
  int other = 0;
  try {
    std::vector<std::unique_ptr<Buffer>> buffers;
    for (const Transfer& transfer : transfers) {
      for (const Blob bytes : {Blob(transfer.in), transfer.out}) {
        buffers.push_back(bytes.empty() ? nullptr
                                        : contexts_[lane == beat_lane ? 1 : 0]->createUnboundBuffer(
                                              const_cast<std::byte*>(bytes.data()), bytes.size()));
      }
    }
    post(std::move(buffers));
    control_.check();  // After posting, so that a change is either seen here or interrupts.
    // Each starts with its neighbour, so that they do not all send to the same worker first.
    for (int offset = 1; offset < count; ++offset) {
      other = (place_ + offset) % count;
      if (const auto& buffer = posted[2 * other]) {
        buffer->recv(other, lane);
      }
      if (const auto& buffer = posted[2 * other + 1]) {
        buffer->send(other, lane);
      }
    }
    for (other = 0; other < count && !is_closing_; ++other) {
      const Clock::time_point start = Clock::now();
      note_wait(members_[other]);
      if ((posted[2 * other] && !posted[2 * other]->waitRecv(forever)) ||
          (posted[2 * other + 1] && !posted[2 * other + 1]->waitSend(forever))) {
        break;
      }
      waited[members_[other]] += seconds_since(start);
    }
  } catch (const std::exception& error) {
    symptom = error.what();
  }
  post({});
  note_wait(-1);
  return other < count ? other : -1;
}

void Mesh::swap(int lane, std::span<const Transfer> transfers, std::span<double> waited) {
  std::string symptom;
  if (const int other = carry(lane, transfers, waited, symptom); other >= 0) {
    const Job& job = control_.job();
    try {
      control_.fail_after(members_[other],
                          text("the connection from {} to {} broke: {}", job.worker_name(job.task),
                               job.worker_name(members_[other]), symptom));
    } catch (...) {
      const NoSigpipe no_sigpipe;
      contexts_[0]->closeConnections();  // Or Gloo's thread would spin on what nobody is to read.
      throw;
    }
  }
}

}  // namespace tensorlite::detail
