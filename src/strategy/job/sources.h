#pragma once

// The places in which a process can find its job described.

#include "strategy/job/job.h"

namespace tensorlite::detail {

constexpr int most_tasks = 1 << 20;
constexpr int most_gpus = 1024;

// In the following, `source` and `name` begin the message of the Error for a malformed value.

[[nodiscard]] Address parse_address(std::string_view source, std::string_view written);
[[nodiscard]] std::int64_t parse_count(std::string_view name, std::string_view written,
                                       std::int64_t least, std::int64_t most);
/// The items between commas, without the blanks around them.
[[nodiscard]] std::vector<std::string> split_list(std::string_view list);
/// Whether the two are one socket, as far as that can be told without a name server.
[[nodiscard]] bool is_same_socket(const Address& a, const Address& b);
/// Throws Error, with lists that would do, if two of the job's processes have one socket.
void check_distinct(const Job& job);

/// An environment variable, unless it is unset or empty.
[[nodiscard]] std::optional<std::string> variable(const char* name);

// These give a job without its options, or nothing if the source is absent.

[[nodiscard]] Job job_from_cluster(const Cluster& cluster, const std::string& source);
[[nodiscard]] std::optional<Job> job_from_launch();
[[nodiscard]] std::optional<Job> job_from_tf_config();
/// RANK and WORLD_SIZE, or else Open MPI, MPICH or Slurm: the order in which they nest.
[[nodiscard]] std::optional<Job> job_from_ranks();

}  // namespace tensorlite::detail
