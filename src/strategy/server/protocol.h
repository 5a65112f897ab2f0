#pragma once

// What workers and servers say to each other. A worker asks, and a server answers: a request is its
// Kind, a session and a body, and a reply is a Status and then a body, or a text if it is not `ok`.
// Any request may be sent again, and takes effect once.
//
// A session is one Trainer's state, which every worker knows by the same number. Each server holds
// a share of its tensors (store.h), and server 0 also says who computes which step (ledger.h).
// A step is Begin, any Sums, Pushes to every server, Commit, and Apply on every server.

#include <chrono>

#include "core/clock.h"
#include "core/source.h"
#include "core/update.h"
#include "optim/gradients.h"
#include "strategy/server/stripe.h"
#include "strategy/server/wire.h"

namespace tensorlite::detail::ps {

inline constexpr std::int64_t protocol_version = 5;
inline constexpr std::int64_t most_message_bytes = 8 << 20;
inline constexpr std::int64_t most_workers = 1 << 12;
/// The longest that a server keeps a request waiting before it says so.
inline constexpr std::chrono::milliseconds longest_wait{100};

using Numbers = std::vector<std::int64_t>;

enum class Kind : std::uint8_t {
  hello,
  beat,
  goodbye,
  pool,  // Of the job.
  find,
  create,
  open,
  close,
  release,  // Of a session.
  write,
  read,
  read_rows,
  read_sum,
  freeze,
  push,
  apply,  // Of its Store.
  begin,
  sum,
  check,
  give_up,
  commit,
  let_go,  // Of its Ledger.
};

enum class Status : std::uint8_t {
  ok,
  waiting,          // For what the text names. Ask again.
  dropped,          // The try at this step has come to nothing. Begin again.
  unknown_session,  // The server has been restarted, and the chief has yet to restore it.
  refused,          // The text is an Error's.
};

/// A reply that is neither `ok` nor `refused`, thrown. It is no Error, so that a loss that catches
/// those lets it through.
struct Interruption : std::exception {
  Interruption(Status kind, std::string words) : status(kind), text(std::move(words)) {}
  [[nodiscard]] const char* what() const noexcept override { return text.c_str(); }
  Status status;
  std::string text;
};

struct Nothing {
  static auto fields(auto& /*m*/) { return std::tie(); }
};

template <Kind K, class R = Nothing>
struct Request : Nothing {
  static constexpr Kind kind = K;
  using Reply = R;
};

template <class R>
[[nodiscard]] Message request(std::uint64_t session, const R& body, std::int64_t room = 0) {
  return encode(room, R::kind, session, body);
}
/// Of a reply that is `ok`. Its blobs point into it.
template <class R>
[[nodiscard]] typename R::Reply body_of(const Message& reply) {
  Reader reader(reply);
  static_cast<void>(reader.next<Status>());
  return reader.last<typename R::Reply>();
}

// The job.

/// The first request on a line, with the protocol's version in the session's place. The reply tells
/// one run of the server from another, as `incarnation` does for the worker.
struct Hello : Request<Kind::hello, std::uint64_t> {
  std::string token;
  std::int64_t worker = 0;
  std::uint64_t incarnation = 0;
  std::int64_t server = 0;  // These two are what the worker takes it for.
  std::int64_t servers = 0;
  static auto fields(auto& m) {
    return std::tie(m.token, m.worker, m.incarnation, m.server, m.servers);
  }
};
using Beat = Request<Kind::beat>;
using Goodbye = Request<Kind::goodbye>;

/// Gives the sum of all listed workers' `values` under `key` or, with `takes_first`, the first's.
struct Pool : Request<Kind::pool, std::vector<double>> {
  std::uint64_t key = 0;
  bool takes_first = false;
  std::vector<double> values;
  static auto fields(auto& m) { return std::tie(m.key, m.takes_first, m.values); }
};

// Sessions. Their entries are the parameters and then the buffers.

enum class Slot : std::uint8_t { weights, first, second, average };
inline constexpr int slot_count = 4;

struct Counts {
  std::int64_t updates = 0;
  Numbers steps{};  // By parameter: the updates that reached it.
  Numbers rows{};   // By worker: those that it has computed.
  static auto fields(auto& m) { return std::tie(m.updates, m.steps, m.rows); }
};

/// Whether the session is there. Any worker but the chief waits until it is.
struct Find : Request<Kind::find, bool> {
  std::uint64_t previous = 0;  // The session that this process opened before.
  static auto fields(auto& m) { return std::tie(m.previous); }
};

struct Entry {
  Stripe stripe;
  bool is_drawn = false;  // Otherwise its weights are written.
  Draw draw{};
  static auto fields(auto& m) {
    return std::tie(m.stripe, m.is_drawn, m.draw.is_normal, m.draw.key, m.draw.scale, m.draw.shift);
  }
};

/// The chief makes a session on a server by Create, Writes and Open.
struct Create : Request<Kind::create> {
  std::vector<Entry> entries;
  std::int64_t parameters = 0;
  Numbers kept;  // By Slot: whether parameters have it.
  double initial_second = 0;
  static auto fields(auto& m) {
    return std::tie(m.entries, m.parameters, m.kept, m.initial_second);
  }
};

struct Open : Request<Kind::open> {
  std::uint64_t previous = 0;
  bool is_asynchronous = false;
  bool is_restored = false;  // After a restart, so workers may know of later steps than the chief.
  std::int64_t steps = 0;
  std::int64_t attempts = 0;  // Later ones get higher numbers.
  Counts counts;
  Numbers reached;    // The parameters that have an accumulated gradient.
  std::string run{};  // What workers must share with the chief: lines of a name, a tab and a value.
  static auto fields(auto& m) {
    return std::tie(m.previous, m.is_asynchronous, m.is_restored, m.steps, m.attempts, m.counts,
                    m.reached, m.run);
  }
};

/// The worker takes no more steps. If it is the chief, nobody does, and all get its `error`.
struct Close : Request<Kind::close> {
  std::string error;
  static auto fields(auto& m) { return std::tie(m.error); }
};
/// The worker reads no more.
using Release = Request<Kind::release>;

// The store. Rows and bytes are counted in the whole tensor.

struct Array {
  std::int64_t entry = 0;
  Slot slot = Slot::weights;
  std::uint64_t snapshot = 0;  // 0: the values of the moment.
  static auto fields(auto& m) { return std::tie(m.entry, m.slot, m.snapshot); }
};

/// Bytes within one block.
struct Segment {
  Array array;
  std::int64_t first = 0;
  std::int64_t bytes = 0;
  static auto fields(auto& m) { return std::tie(m.array, m.first, m.bytes); }
};

struct Write : Request<Kind::write> {
  Segment segment;
  Blob values;
  static auto fields(auto& m) { return std::tie(m.segment, m.values); }
};

struct Read : Request<Kind::read, std::vector<Blob>> {
  std::vector<Segment> segments;
  static auto fields(auto& m) { return std::tie(m.segments); }
};

struct ReadRows : Request<Kind::read_rows, Blob> {
  std::int64_t entry = 0;
  Blob rows;
  static auto fields(auto& m) { return std::tie(m.entry, m.rows); }
};

struct SumRows {
  bool is_there = false;
  bool is_dense = false;
  Blob rows;  // None after the last.
  Blob values;
  static auto fields(auto& m) { return std::tie(m.is_there, m.is_dense, m.rows, m.values); }
};

/// Some more rows of the gradient that `attempt` has summed or, for 0, of the accumulated one.
struct ReadSum : Request<Kind::read_sum, SumRows> {
  std::int64_t attempt = 0;
  std::int64_t entry = 0;
  std::int64_t skip = 0;
  static auto fields(auto& m) { return std::tie(m.attempt, m.entry, m.skip); }
};

/// Copies the array as its snapshot, or drops that.
struct Freeze : Request<Kind::freeze> {
  Array array;
  bool drops = false;
  static auto fields(auto& m) { return std::tie(m.array, m.drops); }
};

/// A term of an entry's gradient, or its new weights.
struct Part {
  enum class Form : std::uint8_t {
    plain,
    bfloat16,
    low_rank,  // `values` [count, rank] times `right` [rank, width].
    carried,   // Of the gradient that had been accumulated before the session.
    weights,
  };
  std::int64_t entry = 0;
  Form form = Form::plain;
  RowRange subtree{0, 1};  // Of the batch: what it is the sum over, unless it has `rows`.
  std::int64_t first = 0;  // It covers `count` rows of one block from here, or else `rows`.
  std::int64_t count = 0;
  Blob rows{};
  Blob values{};
  Blob right{};
  static auto fields(auto& m) {
    return std::tie(m.entry, m.form, m.subtree.first, m.subtree.count, m.first, m.count, m.rows,
                    m.values, m.right);
  }
};

struct Summed {
  bool is_complete = false;  // If not, push again with no parts.
  ExactSum squares{};
  static auto fields(auto& m) { return std::tie(m.is_complete, m.squares.digits); }
};

/// The last of a worker's pushes names the `members`, and asks for the sum of all their parts.
struct Push : Request<Kind::push, Summed> {
  std::int64_t attempt = 0;
  std::int64_t sequence = 0;
  std::vector<Part> parts;
  Numbers members;
  bool accumulates = false;  // This `portion` of the sum joins the accumulated gradient.
  Portion portion{};
  /// Once the sum is there: these parts are to take its place, as an own optimizer's directions.
  bool replaces = false;
  static auto fields(auto& m) {
    return std::tie(m.attempt, m.sequence, m.parts, m.members, m.accumulates, m.portion.divisor,
                    m.portion.is_due, m.portion.scale, m.replaces);
  }
};

struct Rule {
  std::int64_t entry = 0;
  UpdateRule rule;
  static auto fields(auto& m) {
    auto& r = m.rule;
    return std::tie(m.entry, r.kind, r.nesterov, r.rate, r.weight_decay, r.weight_factor,
                    r.first_decay, r.second_decay, r.second_gain, r.second_scale, r.epsilon,
                    r.average_rate);
  }
};

/// Updates from the attempt's sum or, unless `is_due`, keeps that as the accumulated gradient.
struct Apply : Request<Kind::apply> {
  std::int64_t attempt = 0;
  bool is_due = true;
  double scale = 1;       // From clipping the norm.
  double clip_value = 0;  // 0: none.
  std::vector<Rule> rules;
  static auto fields(auto& m) {
    return std::tie(m.attempt, m.is_due, m.scale, m.clip_value, m.rules);
  }
};

// The ledger. An attempt is one try at one step, by a fixed list of members.

/// A step that has been committed. Any worker that hears of it can apply it.
struct Committed {
  std::int64_t attempt = 0;
  bool is_due = true;
  double scale = 1;
  Numbers reached{};  // Parameters.
  Counts counts{};    // With this step.
  static auto fields(auto& m) {
    return std::tie(m.attempt, m.is_due, m.scale, m.reached, m.counts);
  }
};

/// What a worker's schedule multiplies the learning rate by, after so many updates.
struct Scheduled {
  std::int64_t updates = -1;  // -1: it is not known.
  double factor = 1;
  static auto fields(auto& m) { return std::tie(m.updates, m.factor); }
};

struct Turn {
  std::int64_t attempt = 0;  // 0: there is nothing to compute.
  std::int64_t step = 0;
  Numbers members{};
  bool is_first = false;      // Of the session.
  bool is_over = false;       // The chief has closed the session.
  std::int64_t frontier = 0;  // The steps before this have been committed, or are `open`.
  Numbers open{};
  double loss = 0;  // The latest.
  Counts counts{};
  std::vector<Committed> unapplied{};  // As far as is known.
  std::vector<double> paces{};         // By member, as in Begin.
  Scheduled scheduled{};               // The chief's latest.
  static auto fields(auto& m) {
    return std::tie(m.attempt, m.step, m.members, m.is_first, m.is_over, m.frontier, m.open, m.loss,
                    m.counts, m.unapplied, m.paces, m.scheduled);
  }
};

enum class Purpose : std::uint8_t {
  step,
  probe,   // Gradients, and no update.
  settle,  // Waits for the `held` steps.
  hold,    // Waits for all that have begun, and keeps others back until LetGo.
};

/// The hash of the batch that a worker was given for a step, whether or not it computed it.
struct Seen {
  std::int64_t step = 0;
  std::uint64_t batch = 0;
  static auto fields(auto& m) { return std::tie(m.step, m.batch); }
};
inline constexpr std::size_t most_seen = 1024;

/// Steps count from 0.
struct Begin : Request<Kind::begin, Turn> {
  Purpose purpose = Purpose::step;
  std::int64_t step = 0;
  std::int64_t frontier = 0;  // The highest that it has heard of.
  Numbers held;               // Steps that it has passed, and could still compute.
  Numbers applied;            // Attempts.
  // What a ledger that has been restored would not know.
  Numbers dropped;  // The step of its last attempt, if that came to nothing.
  Counts counts;
  double pace = 0;  // The seconds that its own part of a step takes, or 0 if it has yet to see.
  Scheduled scheduled{};
  std::vector<Seen> seen{};  // The latest since its last Begin.
  bool is_first = false;     // Only then does it give its `run`, as in Open.
  std::string run{};
  static auto fields(auto& m) {
    return std::tie(m.purpose, m.step, m.frontier, m.held, m.applied, m.dropped, m.counts, m.pace,
                    m.scheduled, m.seen, m.is_first, m.run);
  }
};

struct Sum : Request<Kind::sum, Blob> {
  std::int64_t attempt = 0;
  std::int64_t sequence = 0;
  std::uint64_t fingerprint = 0;
  DType dtype = float32;
  Blob values;             // As in Exchange.
  bool is_repeat = false;  // The values came before, and are left out.
  RowTree tree{0, 1};      // Without rows if each member gives one array.
  std::int64_t count = 0;
  static auto fields(auto& m) {
    return std::tie(m.attempt, m.sequence, m.fingerprint, m.dtype, m.values, m.is_repeat,
                    m.tree.rows, m.tree.block_rows, m.count);
  }
};

/// Whether the attempt still stands, asked by a member that has finished its sums.
/// The reply names the members that have not.
struct Check : Request<Kind::check, std::string> {
  std::int64_t attempt = 0;
  static auto fields(auto& m) { return std::tie(m.attempt); }
};

/// Drops the attempt, unless it has been committed. The other members get `error`, if there is one.
struct GiveUp : Request<Kind::give_up> {
  std::int64_t attempt = 0;
  std::string error;
  static auto fields(auto& m) { return std::tie(m.attempt, m.error); }
};

struct Commit : Request<Kind::commit, Committed> {
  Committed step;  // Without counts.
  double loss = 0;
  Numbers rows{};  // By member.
  static auto fields(auto& m) { return std::tie(m.step, m.loss, m.rows); }
};

using LetGo = Request<Kind::let_go>;

}  // namespace tensorlite::detail::ps
