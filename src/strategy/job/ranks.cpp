// Launchers that give each process a rank, and name at most the chief's address.

#include <sys/socket.h>

#include <array>

#include "core/fail.h"
#include "strategy/job/sources.h"

namespace tensorlite::detail {
namespace {

constexpr const char* loopback = "127.0.0.1";

std::optional<std::string> first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = variable(name)) {
      return value;
    }
  }
  return std::nullopt;
}

/// The same for all processes of a job, seldom that of another job, and below the ports that Linux
/// gives to outgoing connections.
int port_for(const std::string& job_id) {
  int hash = 0;
  for (const char c : job_id) {
    hash = (hash * 31 + static_cast<unsigned char>(c)) % 9973;
  }
  return 20000 + hash;
}

/// "rack[1-2]n[03,07-09],gpu1" gives "rack1n03".
std::string first_node(const std::string& list) {
  std::string node;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      node += list[at];
      continue;
    }
    const std::size_t digits_end = list.find_first_not_of("0123456789", at + 1);
    const std::size_t close = list.find(']', at);
    if (close == std::string::npos || digits_end == at + 1) {
      fail("Slurm: cannot read the node list '{}'. Set MASTER_ADDR to the host of task 0.", list);
    }
    node += list.substr(at + 1, digits_end - at - 1);
    at = close;
  }
  return node;
}

/// The processes of one job on a host have their sockets from the same proxy of MPICH's.
std::string mpich_job() {
  ucred proxy{};
  socklen_t size = sizeof proxy;
  getsockopt(std::atoi(variable("PMI_FD").value_or("-1").c_str()), SOL_SOCKET, SO_PEERCRED, &proxy,
             &size);
  return variable("MPI_LOCALNRANKS") == variable("PMI_SIZE") ? std::to_string(proxy.pid) : "";
}

struct Launcher {
  const char* source;
  const char* rank;
  const char* size;
  const char* local_size;  // How many are on this host.
  /// From which the chief's port follows, if MASTER_PORT does not give it.
  std::optional<std::string> job_id;
};

Address chief_of(const Launcher& launcher) {
  const bool is_torchrun = variable("TORCHELASTIC_RUN_ID") && !launcher.job_id;
  const bool is_alone = variable(launcher.local_size) == variable(launcher.size);
  const auto nodes = first_set({"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"});
  const auto host = is_torchrun && is_alone ? loopback : variable("MASTER_ADDR");
  Address chief{host                            ? *host
                : is_alone || !launcher.job_id  ? loopback
                : nodes                         ? first_node(*nodes)
                : variable(launcher.local_size) ? ""
                                                : loopback,
                launcher.job_id ? port_for(*launcher.job_id) : 29500};
  // torchrun's own agent listens at MASTER_PORT.
  const char* const name = variable("TENSORLITE_PORT") ? "TENSORLITE_PORT" : "MASTER_PORT";
  if (const auto port = variable(name)) {
    chief.port = static_cast<int>(parse_count(name, *port, 1, 65535));
    chief.port = is_torchrun && !variable("TENSORLITE_PORT") ? port_for(*port) : chief.port;
  }
  return chief;
}

Job job_of(const Launcher& launcher) {
  const auto rank = variable(launcher.rank);
  const auto size = variable(launcher.size);
  if (!rank || !size) {
    fail("{} is set, but {} is not. Set both, or neither.", rank ? launcher.rank : launcher.size,
         rank ? launcher.size : launcher.rank);
  }
  Job job;
  job.source = launcher.source;
  job.workers.resize(parse_count(launcher.size, *size, 1, most_tasks));
  job.task =
      static_cast<int>(parse_count(text("with {}={}, {}", launcher.size, *size, launcher.rank),
                                   *rank, 0, std::ssize(job.workers) - 1));
  if (job.source == "Slurm" && job.workers.size() > 1 && variable("SLURM_JOB_ID") &&
      !first_set({"SLURM_STEP_ID", "SLURM_STEPID"})) {
    fail(
        "Slurm: the job has {} tasks, but a batch script runs only once. Put srun before the "
        "command.",
        *size);
  }
  Address chief = chief_of(launcher);
  if (chief.host.empty()) {
    fail("{}: nothing says where the chief runs. Set MASTER_ADDR to the host of rank 0.",
         job.source);
  }
  if (chief.host.starts_with('[') && chief.host.ends_with(']')) {
    chief.host = chief.host.substr(1, chief.host.size() - 2);
  }
  try {
    job.workers[0] = parse_address(job.source, to_string(chief));
  } catch (const Error&) {
    fail("{}: '{}' is not a host. Set MASTER_ADDR to a name or an address, without a port.",
         job.source, chief.host);
  }
  return job;
}

}  // namespace

std::optional<Job> job_from_ranks() {
  const std::string step =
      variable("SLURM_JOB_ID").value_or("") + '.' + variable("SLURM_STEP_ID").value_or("");
  const std::array<Launcher, 4> launchers = {{
      {"RANK and WORLD_SIZE", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", {}},
      {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
       first_set({"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}).value_or("")},
      {"MPICH", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS",
       variable("SLURM_JOB_ID").value_or("") + mpich_job()},
      {"Slurm", "SLURM_PROCID",
       variable("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS", "", step},
  }};
  // A script may have exported a size for another launcher, so only a rank says which this is.
  for (const auto name : {&Launcher::rank, &Launcher::size}) {
    for (const Launcher& launcher : launchers) {
      if (variable(launcher.*name)) {
        return job_of(launcher);
      }
    }
  }
  return std::nullopt;
}

}  // namespace tensorlite::detail
