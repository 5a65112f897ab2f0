#include <protozero/pbf_writer.hpp>

#include "server/local_cluster.h"
#include "server/models.h"
#include "support/files.h"

namespace tensorlite::test {
namespace {

using namespace detail::ps;
using detail::Draft;
using detail::Message;
using detail::message;
using detail::Parcel;

TEST(ServerProtocol, StripesCoverEveryRowOnceAndBalanceTheBytes) {
  const std::vector<Tensor> tensors = {nn::Embedding(1'000'003, 7).weight,
                                       nn::Linear(300'000, 3).weight,
                                       zeros({5000}),
                                       zeros({3, 5}),
                                       zeros({0, 4}),
                                       zeros({}, int64)};
  for (const int servers : {1, 2, 3, 7}) {
    Numbers bytes(servers);
    for (const Stripe& stripe : make_stripes(tensors, servers)) {
      EXPECT_EQ(stripe_of(entry_of(stripe), servers).bytes(), stripe.bytes());
      Numbers seen(servers);
      for (std::int64_t row = 0; row < stripe.rows; row = stripe.block_end(row)) {
        const int server = stripe.server_of(row);
        ASSERT_EQ(stripe.local_row(row), seen[server]);
        ASSERT_EQ(stripe.global_row(server, seen[server]), row);
        seen[server] += stripe.block_end(row) - row;
      }
      for (int server = 0; server < servers; ++server) {
        EXPECT_EQ(seen[server], stripe.rows_on(server));
        bytes[server] += seen[server] * stripe.row_bytes();
      }
    }
    EXPECT_LT(std::ranges::max(bytes), std::ranges::min(bytes) * 1.005);
  }
}

Draft hello(int server, int servers) {
  const Draft made = detail::draft();
  made->head.mutable_hello()->set_server(server);
  made->head.mutable_hello()->set_servers(servers);
  return made;
}

/// A whole session of one worker and one server, which uses every kind of request.
std::vector<Message> conversation() {
  static const std::vector<float> values{1, 2, 3, 4};
  static const Numbers rows{1, 0};
  std::vector<Draft> all{hello(0, 1)};
  const auto next = [&](detail::Blob tensors = {}) -> Envelope& {
    return all.emplace_back(detail::draft(7, tensors))->head;
  };
  const Array snapshot{0, Slot::weights, 3};
  next().set_find(0);
  Create& create = *next().mutable_create();
  *create.add_entries() = entry_of({float32, 2, 2, 2, 0, 1});
  create.set_parameters(1);
  assign(create.mutable_kept(), std::array{true, true, false, false});
  *next(blob_of(values)).mutable_write() = segment_of({}, 0, 16);
  next().mutable_open()->mutable_counts()->add_steps(0);
  next().mutable_begin()->add_seen()->set_batch(11);
  Sum& sum = *next(blob_of(values)).mutable_sum();
  sum.set_attempt(1);
  sum.set_dtype(static_cast<int>(float32));
  sum.set_rows(5);
  sum.set_block_rows(2);
  sum.set_count(4);
  Push& push = *next().mutable_push();
  push.set_attempt(1);
  push.add_members(0);
  push.set_accumulates(true);
  push.set_divisor(1);
  push.set_scale(1);
  push.set_is_due(true);
  add_part(*all.back(), {.count = 2, .values = blob_of(values)});
  add_part(
      *all.back(),
      {.form = Part::Form::carried, .count = 2, .rows = blob_of(rows), .values = blob_of(values)});
  next().set_check(1);
  next().mutable_read_sum()->set_attempt(1);
  Committed& step = *next().mutable_commit()->mutable_step();
  step.set_attempt(1);
  step.set_is_due(true);
  step.add_reached(0);
  *next().mutable_freeze() = segment_of(snapshot);
  Apply& apply = *next().mutable_apply();
  apply.set_attempt(1);
  apply.set_is_due(true);
  apply.set_scale(1);
  *apply.add_rules() = rule_of(0, {.rate = 0.5});
  Read& read = *next().mutable_read();
  *read.add_segments() = segment_of({}, 0, 16);
  *read.add_segments() = segment_of(snapshot, 0, 16);
  next(blob_of(rows)).set_read_rows(0);
  *next().mutable_thaw() = segment_of(snapshot);
  next().set_give_up(1);
  next().set_let_go(true);
  next().mutable_pool()->add_values(2.5);
  next().set_close("");
  next().set_release(true);
  next().set_goodbye(true);
  return {all.begin(), all.end()};
}

/// A new server's replies, as far as it gives any.
std::vector<Message> replies_to(const std::vector<Message>& requests) {
  struct Script final : detail::Line {
    std::span<const Message> requests;
    std::vector<Message> replies;
    void send(Message message) override { replies.push_back(std::move(message)); }
    Message receive() override { return requests[replies.size()]; }
    [[nodiscard]] std::string fault() const override {
      return replies.size() == requests.size() ? "over" : "";
    }
  } line;
  line.requests = requests;
  detail::Job job;
  job.workers.resize(1);
  job.servers.resize(1);
  Server(job, 1).converse(line);
  return line.replies;
}

TEST(ServerProtocol, AStepChangesTheWeightsAndNotTheirSnapshot) {
  const std::vector<Message> replies = replies_to(conversation());
  ASSERT_EQ(replies.size(), conversation().size());
  for (const Message& reply : replies) {
    EXPECT_EQ(reply->head.status(), Envelope::OK) << reply->head.text();
  }
  const std::span weights = elements_of<float>(replies[13]->blob());
  EXPECT_THAT(std::vector(weights.begin(), weights.end()),
              ::testing::ElementsAre(-1, -1, 1, 1, 1, 2, 3, 4));
}

TEST(ServerProtocol, NothingIsAnsweredAfterAWrongHello) {
  const Message find = message(7, &Envelope::set_find, 0);
  for (const auto& [first, cause] :
       {std::pair<Message, const char*>(hello(1, 2), "same list of servers"),
        {find, "malformed"}}) {
    const std::vector<Message> replies = replies_to({first, find});
    ASSERT_EQ(replies.size(), 1);
    EXPECT_THAT(replies[0]->head.text(), ::testing::HasSubstr(cause));
  }
}

TEST(ServerProtocol, ShortTensorsAreRefusedAndNoWrongNumberEndsTheServer) {
  const std::vector<Message> whole = conversation();
  for (std::size_t index = 2; index < 15; ++index) {
    std::vector<Message> requests(whole.begin(), whole.begin() + index + 1);
    const Draft changed = std::make_shared<Parcel>(*whole[index]);
    requests.back() = changed;
    if (!changed->tensors.empty() && !changed->head.has_read_rows()) {
      changed->tensors.pop_back();
      EXPECT_THAT(replies_to(requests).back()->head.text(), ::testing::HasSubstr("malformed"));
      changed->tensors = whole[index]->tensors;
    }
    // A field that comes again takes the first one's place, or joins its list.
    for (std::uint32_t field = 1;
         field <= 10 && !changed->head.has_check() && !changed->head.has_read_rows(); ++field) {
      for (const std::int64_t wrong : {std::int64_t{-1}, std::int64_t{1} << 62}) {
        std::string bytes = whole[index]->head.SerializeAsString();
        protozero::pbf_writer head(bytes);
        protozero::pbf_writer(head, whole[index]->head.body_case()).add_int64(field, wrong);
        ASSERT_TRUE(changed->head.ParseFromString(bytes));
        EXPECT_EQ(replies_to(requests).size(), requests.size());
      }
    }
  }
}

}  // namespace
}  // namespace tensorlite::test
