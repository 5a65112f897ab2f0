// Queued work is a graph of tasks, which run on the thread that waits for them.

#include <algorithm>
#include <chrono>
#include <list>
#include <utility>

#include "cuda/standin/runtime/memory.h"
#include "cuda/standin/runtime/state.h"

namespace standin {
namespace {

constexpr std::size_t queue_length = 1024;

std::uint64_t tasks_made = 0;
std::uint64_t round = 0;  // Of advance_collectives.
auto& collectives = *new std::list<TaskPtr>;

bool is_done(const TaskPtr& task) { return task == nullptr || task->is_done; }
bool is_older(const TaskPtr& a, const TaskPtr& b) { return a->age < b->age; }

bool try_to_run(Task& task) {
  if (task.work != nullptr) {
    const Access access(task.device, task.work->peer);
    if (task.work->attempt && !task.work->attempt()) {
      return false;
    }
    if (task.work->run) {
      if (!state().skips_kernels || task.work->type != cudaGraphNodeTypeKernel) {
        task.work->run();
      }
    }
  }
  task.is_done = true;
  task.done_at = std::chrono::steady_clock::now();
  task.work = nullptr;
  ++state().progress;
  return true;
}

/// False if it stopped at a collective. One that `asks_peers` first lets the other ranks catch up.
bool run_up_to(const TaskPtr& target, bool asks_peers) {
  std::vector<TaskPtr> path{target};
  while (!path.empty()) {
    Task& task = *path.back();
    while (!task.after.empty() && task.after.back()->is_done) {
      task.after.pop_back();
    }
    const bool is_known_blocked = !asks_peers && task.blocked_in_round == round;
    if (!is_known_blocked && !task.after.empty()) {
      path.push_back(task.after.back());
    } else if (task.is_done || (!is_known_blocked && try_to_run(task))) {
      path.pop_back();
    } else if (!asks_peers || !advance_collectives()) {
      for (const TaskPtr& each : path) {
        each->blocked_in_round = round;
      }
      return false;
    }
  }
  return true;
}

void run_every_stream() {
  std::vector<TaskPtr> ends;
  for (const Device& device : state().devices) {
    for (cudaStream_t stream : device.streams) {
      if (!is_done(stream->last)) {
        ends.push_back(stream->last);
      }
    }
  }
  std::sort(ends.rbegin(), ends.rend(), is_older);
  for (const TaskPtr& end : ends) {
    run_up_to(end, true);
  }
}

bool reach(const TaskPtr& task) {
  if (state().schedule == Schedule::newest_first) {
    run_every_stream();
  }
  return is_done(task) || run_up_to(task, true);
}

}  // namespace

bool advance_collectives() {
  ++round;
  const std::uint64_t before = state().progress;
  for (auto each = collectives.begin(); each != collectives.end() && state().progress == before;) {
    each = run_up_to(*each, false) ? collectives.erase(each) : std::next(each);
  }
  return state().progress != before;
}

TaskPtr make_task(WorkPtr work, int device, std::vector<TaskPtr> after) {
  auto task = std::make_shared<Task>();
  if (work != nullptr && work->bind) {
    work = std::make_shared<Work>(work->bind());
  }
  std::erase_if(after, is_done);
  std::sort(after.begin(), after.end(), is_older);
  ++tasks_made;
  // An event is as old as the work that it marks.
  task->age = work != nullptr ? tasks_made : (after.empty() ? 0 : after.back()->age);
  task->is_done = work == nullptr && after.empty();
  task->work = std::move(work);
  task->device = device;
  task->after = std::move(after);
  if (task->work != nullptr && task->work->attempt) {
    while (!collectives.empty() && collectives.front()->is_done) {
      collectives.pop_front();
    }
    collectives.push_back(task);
  }
  return task;
}

std::vector<TaskPtr> predecessors(CUstream_st& stream) {
  const std::vector<cudaStream_t>& streams = device_at(stream.device).streams;
  std::vector<TaskPtr> after{stream.last};
  if (stream.is_blocking) {
    after.push_back(streams[0]->last);
  }
  if (&stream == streams[0]) {
    for (cudaStream_t other : streams) {
      if (other->is_blocking && other->capture != nullptr) {
        spoil(*other->capture, cudaErrorStreamCaptureImplicit);
      }
      if (other->is_blocking) {
        after.push_back(other->last);
      }
    }
  }
  return after;
}

void append(CUstream_st& stream, const TaskPtr& task) {
  stream.last = task;
  stream.queue.push_back(task);
  if (state().schedule == Schedule::eager) {
    run_up_to(task, true);
  }
  if (stream.queue.size() > queue_length) {
    wait_for(stream.queue.front());
  }
  while (!stream.queue.empty() && stream.queue.front()->is_done) {
    stream.queue.pop_front();
  }
}

void nap(int& naps) {
  constexpr int short_naps = 200;
  // A mutation can leave a rank out on purpose.
  if (++naps > (state().mutation.kind == Mutation::none ? 120'000 : 1000)) {
    die("a wait has lasted too long, for a rank that does not come");
  }
  state().mutex.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(naps < short_naps ? 50 : 1000));
  state().mutex.lock();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): another thread may replace the original.
void wait_for(TaskPtr task) {
  for (int naps = 0; !reach(task);) {
    nap(naps);
  }
}

void wait_for_device(int device) {
  std::vector<TaskPtr> ends;
  for (cudaStream_t stream : device_at(device).streams) {
    ends.push_back(stream->last);
  }
  wait_for(make_task(nullptr, device, std::move(ends)));
}

bool query(const TaskPtr& task) {
  if (is_done(task)) {
    return true;
  }
  const std::uint64_t previous = std::exchange(task->queried_at, tasks_made);
  state().counters.synchronisations += previous == tasks_made ? 1 : 0;
  return previous != 0 && reach(task);
}

}  // namespace standin
