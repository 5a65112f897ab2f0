// How a ServerTeam's state goes to the servers and comes back.

#include <tensorlite/core/creation.h>

#include <limits>

#include "core/random_bits.h"
#include "core/state_check.h"
#include "strategy/server/server_team.h"

namespace tensorlite::detail::ps {
namespace {

/// Only in a state whose weights have more steps than the worker that saved it had come to.
constexpr const char* frontier_name = "strategy.servers.steps";

std::int64_t frontier_in(const StateDict& state) {
  return state.contains(frontier_name) ? StateCheck("Trainer", state).count(frontier_name) : 0;
}

}  // namespace

ServerTeam::ServerTeam(Training& training, std::shared_ptr<Client> client,
                       const StrategyOptions& options)
    : training_(training),
      optimizer_(training.optimizer),
      client_(std::move(client)),
      is_asynchronous_(options.asynchronous),
      settings_(optimizer_.fingerprint()),
      entries_(training.optimizer.parameters()),
      names_(entries_.size()),
      traffic_before_(client_->traffic()) {
  if (is_asynchronous_ && training.accumulator.length() > 1) {
    fail(
        "Trainer: in asynchronous mode every step is an update, so accumulate_steps cannot be {}. "
        "Use a larger batch, or synchronous mode.",
        training.accumulator.length());
  }
  for (const auto& named : training.model) {
    const std::size_t entry =
        std::ranges::find_if(entries_,
                             [&](const Tensor& each) { return each.is_same(named.second); }) -
        entries_.begin();
    if (entry == entries_.size()) {
      entries_.push_back(named.second);
      names_.emplace_back();
    }
    names_[entry] = "model." + named.first;
  }
  model_entries_ = entries_.size();
  if (options.compression != "none") {
    compression_.emplace(
        Compression{Feedback(training.optimizer.parameters(), options.compression_rank),
                    options.compression == "powersgd" ? options.compression_rank : 0});
  }
  report_.cluster = {.workers = std::ssize(client_->job().workers),
                     .servers = client_->servers(),
                     .compression = options.compression,
                     .asynchronous = is_asynchronous_};
}

void ServerTeam::open() {
  if (joined_ && joined_->optimizer_loads != optimizer_.loads()) {
    read_accumulated();
    leave_session();
  }
  if (joined_) {
    return;
  }
  client_->set_chief_has_stopped(false);
  const std::int64_t parameters = std::ssize(optimizer_.parameters());
  entries_.resize(model_entries_);
  names_.resize(model_entries_);
  for (std::int64_t entry = 0; entry < parameters; ++entry) {
    for (const auto& state : optimizer_.custom_state(entry)) {
      entries_.push_back(state.second);
      names_.push_back("optimizer." + optimizer_.key_of(entry, state.first));
    }
  }
  Create layout;
  layout.set_parameters(parameters);
  layout.set_initial_second(optimizer_.initial_second());
  layout.add_kept(true);
  for (const char* name : optimizer_.kept_names()) {
    layout.add_kept(name != nullptr);
  }
  Open start;
  start.set_is_asynchronous(is_asynchronous_);
  start.set_steps(std::max(training_.steps, loaded_frontier_));
  start.mutable_counts()->set_updates(optimizer_.steps());
  start.set_run(client_->run());
  Contents contents(entries_.size());
  for (std::int64_t entry = 0; entry < std::ssize(entries_); ++entry) {
    contents[entry][0] = entries_[entry];
    if (entry < parameters) {
      start.mutable_counts()->add_steps(optimizer_.steps_of(entry));
      for (int slot = 1; slot < slot_count && optimizer_.steps_of(entry) > 0; ++slot) {
        contents[entry][slot] = *optimizer_.kept_of(entry)[slot - 1];
      }
      if (training_.accumulator.sums()[entry].values.defined()) {
        start.add_reached(entry);
      }
    }
  }

  const auto session = std::make_shared<Session>(
      client_, make_stripes(entries_, client_->servers()), layout,
      derive_key(training_.key ^ settings_, is_asynchronous_ ? 0 : training_.accumulator.length()));
  if (client_->is_chief() && is_loaded_) {
    keep_as_checkpoint(session, contents, training_.steps);
  }
  const bool is_made_here = session->open(contents, start);
  joined_.emplace(Joined{session, Mirror(session, entries_, parameters), optimizer_.loads(),
                         client_->restarts(), is_made_here});
  if (client_->is_chief() && !is_made_here) {
    const char* const note =
        "The servers were already running this job, and the chief joined it with their weights.";
    client_->job().say(note);
    training_.note(note);
  }
  joined_->news.set_run(start.run());
  joined_->loss = std::numeric_limits<double>::quiet_NaN();
  for (std::int64_t entry = 0; entry < parameters; ++entry) {
    for (int slot = 1; slot < slot_count; ++slot) {
      if (layout.kept(slot)) {
        *optimizer_.kept_of(entry)[slot - 1] =
            joined_->mirror.remote(entry, static_cast<Slot>(slot));
      }
    }
  }
}

/// Before its first step a trainer has all its state at hand, unless that takes a large table.
bool ServerTeam::needs_session() {
  if (joined_ || std::ranges::any_of(optimizer_.parameters(), is_large_table)) {
    open();
  }
  return joined_.has_value();
}

std::optional<Task> ServerTeam::next_for_state(Errand& errand) {
  const bool closes = errand.purpose == Errand::Purpose::close;
  if (closes ? !joined_ : !needs_session()) {
    return {};
  }
  const bool holds = errand.purpose == Errand::Purpose::hold;
  if (holds && !errand.hold) {
    errand.hold.reset(this, [session = joined_->session](void* /*team*/) {
      if_possible([&] { session->ask(0, &Envelope::set_let_go, true); });
    });
  }
  if (holds ||
      (!joined_->is_settled && (!closes || joined_->optimizer_loads == optimizer_.loads()))) {
    if (const std::optional<Task> owed = settle(holds ? Begin::HOLD : Begin::SETTLE)) {
      return owed;
    }
  }
  if (holds) {
    read_accumulated();
  } else if (closes) {
    leave_session();
  }
  return {};
}

void ServerTeam::read_accumulated() {
  std::vector<Gradient>& accumulated = training_.accumulator.sums();
  for (std::int64_t entry = 0; !joined_->carries_gradient && entry < std::ssize(accumulated);
       ++entry) {
    accumulated[entry] = training_.accumulator.length() > 1
                             ? joined_->session->read_sum(0, entry, entries_[entry].shape())
                             : Gradient();
  }
}

void ServerTeam::save(StateDict& state) {
  if (const std::int64_t frontier = joined_ ? joined_->frontier : loaded_frontier_;
      frontier > training_.steps) {
    state[frontier_name] = full({}, frontier, int64);
  }
  if (!joined_ || !client_->is_chief()) {
    return;
  }
  joined_->hashes_batch = true;
  Contents contents(entries_.size());
  for (std::size_t entry = 0; entry < entries_.size(); ++entry) {
    contents[entry][0] = state.contains(names_[entry]) ? state.at(names_[entry]) : entries_[entry];
    for (int slot = 1; slot < slot_count; ++slot) {
      const char* const name = optimizer_.kept_names()[slot - 1];
      const auto found = name != nullptr && entry < optimizer_.parameters().size()
                             ? state.find("optimizer." + optimizer_.key_of(entry, name))
                             : state.end();
      contents[entry][slot] = found != state.end() ? found->second : Tensor();
    }
  }
  keep_as_checkpoint(joined_->session, contents, joined_->frontier);
}

void ServerTeam::check_fits(const StateDict& state) const { static_cast<void>(frontier_in(state)); }

void ServerTeam::load(const StateDict& state) {
  loaded_frontier_ = frontier_in(state);
  is_loaded_ = true;
  if (joined_) {
    leave_session();
  }
}

void ServerTeam::leave_session() {
  Joined joined = std::move(*joined_);
  joined_.reset();
  joined.mirror.detach();
  joined.mirror.await_fetch();
  joined.session->close("");
}

ServerTeam::~ServerTeam() {
  round_.reset();
  if (joined_) {
    if_possible([&] {
      joined_->session->close(
          text("The chief stopped with an error after step {}. See its output, and resume from the "
               "job's checkpoint.",
               training_.steps));
    });
  }
}

std::optional<TeamReport> ServerTeam::report() const {
  TeamReport report = report_;
  const ClusterReport traffic = client_->traffic();
  report.cluster.bytes_sent = traffic.bytes_sent - traffic_before_.bytes_sent;
  report.cluster.bytes_received = traffic.bytes_received - traffic_before_.bytes_received;
  std::ranges::transform(traffic.seconds_waited, traffic_before_.seconds_waited,
                         std::back_inserter(report.cluster.seconds_waited), std::minus());
  return report;
}

}  // namespace tensorlite::detail::ps
