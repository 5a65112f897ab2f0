#include "resources.h"

#include <netinet/in.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace tensorlite::cli {
namespace {

/// The first number in one of the kernel's files about `core`, or 0.
int topology(int core, const char* name) {
  int number = 0;
  std::ifstream("/sys/devices/system/cpu/cpu" + std::to_string(core) + "/topology/" + name) >>
      number;
  return number;
}

std::vector<int> allowed_cores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) {
    fail_system("read which cores this process may use");
  }
  std::vector<std::array<int, 3>> places;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) {
      places.push_back(
          {topology(core, "physical_package_id"), topology(core, "thread_siblings_list"), core});
    }
  }
  std::ranges::sort(places);
  std::vector<int> cores(places.size());
  std::ranges::transform(places, cores.begin(), [](const auto& place) { return place[2]; });
  return cores;
}

std::vector<std::string> visible_gpus() {
  std::vector<std::string> gpus;
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    // CUDA too stops at the first entry that is not a GPU.
    std::istringstream list(visible);
    for (std::string gpu; std::getline(list, gpu, ',') && !gpu.empty() && gpu[0] != '-';) {
      gpus.push_back(gpu);
    }
    return gpus;
  }
  for (const DeviceInfo& info : devices()) {
    if (info.device.kind() == Device::Kind::cuda) {
      gpus.push_back(std::to_string(info.device.index()));
    }
  }
  return gpus;
}

void share_cores(const Hardware& hardware, int workers, std::vector<Share>& shares) {
  const int cores = static_cast<int>(hardware.cores.size());
  const int servers = static_cast<int>(shares.size()) - workers;
  // Servers mostly wait, so they get an eighth; or, where cores are short, whichever one is idle.
  const bool is_short = cores < workers + servers;
  const int set_aside =
      servers == 0 || is_short ? 0 : std::min(std::max(servers, cores / 8), cores - workers);
  const int for_worker = workers == 0 ? 0 : std::max(1, (cores - set_aside) / workers);
  const int for_server =
      servers == 0 || is_short ? cores : (cores - workers * for_worker) / servers;
  int next = 0;
  for (int index = 0; index < workers + servers; ++index) {
    const int count = index < workers ? for_worker : for_server;
    for (int i = 0; i < count; ++i) {
      shares[index].cores.push_back(hardware.cores[next++ % cores]);
    }
    std::ranges::sort(shares[index].cores);
    if (hardware.quota < cores) {
      shares[index].threads = std::max(1, count * hardware.quota / cores);
    }
  }
}

void share_gpus(const Hardware& hardware, const LaunchOptions& options,
                std::vector<Share>& shares) {
  const int gpus = static_cast<int>(hardware.gpus.size());
  const int each = options.gpus.value_or(gpus / std::max(options.workers, 1));
  if (each * options.workers > gpus) {
    throw Error("launch: " + std::to_string(options.workers) + " workers with --gpus " +
                std::to_string(each) + " need " + std::to_string(each * options.workers) +
                " GPUs, but this node has " + std::to_string(gpus) +
                ", and two workers cannot share one. Ask for fewer.");
  }
  for (int index = 0; index < std::ssize(shares); ++index) {
    const bool is_worker = index < options.workers;
    if (!is_worker || each > 0 || options.gpus) {
      std::string& list = shares[index].gpus.emplace();
      for (int i = 0; is_worker && i < each; ++i) {
        list += (i > 0 ? "," : "") + hardware.gpus[index * each + i];
      }
    }
  }
}

}  // namespace

Hardware find_hardware(const LaunchOptions& options) {
  Hardware hardware{allowed_cores(), static_cast<int>(OneDeviceStrategy().threads()),
                    visible_gpus()};
  if (hardware.gpus.empty() && options.workers * options.gpus.value_or(0) > 0) {
    static_cast<void>(OneDeviceStrategy({.devices = {"cuda:0"}}));  // Throws the cause.
  }
  return hardware;
}

std::vector<Share> share_out(const Hardware& hardware, const LaunchOptions& options) {
  std::vector<Share> shares(options.workers + options.servers);
  share_cores(hardware, options.workers, shares);
  share_gpus(hardware, options, shares);
  return shares;
}

Port reserve_port(int port) {
  Descriptor held(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto set_reuse = [&](int on) {
    setsockopt(held.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  };
  sockaddr_in address{AF_INET, htons(static_cast<std::uint16_t>(port)), {}, {}};
  socklen_t size = sizeof address;
  set_reuse(port != 0 ? 1 : 0);
  if (bind(held.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      getsockname(held.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    fail_system(port == 0 ? "find a free port" : "use port " + std::to_string(port));
  }
  set_reuse(1);
  return {std::move(held), ntohs(address.sin_port)};
}

std::string fresh_token() {
  std::array<unsigned char, 16> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    fail_system("draw a token");
  }
  std::string digits;
  for (const unsigned char byte : bytes) {
    digits += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  }
  return digits;
}

}  // namespace tensorlite::cli
