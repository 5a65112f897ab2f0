#include "server/local_cluster.h"
#include "server/models.h"
#include "support/files.h"

namespace tensorlite::test {
namespace {

using namespace detail::ps;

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
      check(stripe, servers);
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

/// A whole session of one worker and one server, which uses every kind of request.
std::vector<Message> conversation() {
  static const std::vector<float> values{1, 2, 3, 4};
  static const Numbers rows{1, 0};
  const Segment all{{0}, 0, 16};
  const Part dense{.count = 2, .values = blob_of(values)};
  const Part listed{
      .form = Part::Form::carried, .count = 2, .rows = blob_of(rows), .values = blob_of(values)};
  Begin first_begin;
  first_begin.seen = {{0, 11}};
  first_begin.is_first = true;
  first_begin.run = "seed\t1\n";
  const auto of = [](const auto& body) { return request(7, body); };
  return {request(protocol_version, Hello{{}, "secret", 0, 5, 0, 1}),
          of(Find{}),
          of(Create{{}, {{{float32, 2, 2, 2, 0, 1}}}, 1, {1, 1, 0, 0}, 0}),
          of(Write{{}, all, blob_of(values)}),
          of(Open{{}, 0, false, false, 0, 0, {0, {0}, {}}, {}, first_begin.run}),
          of(first_begin),
          of(Sum{{}, 1, 0, 9, float32, blob_of(values), false, {5, 2}, 4}),
          of(Push{{}, 1, 0, {dense, listed}, {0}, true}),
          of(Check{{}, 1}),
          of(ReadSum{{}, 1, 0, 0}),
          of(Commit{{}, {1, true, 1, {0}}, 0.5, {3}}),
          of(Freeze{{}, {0, Slot::weights, 3}}),
          of(Apply{{}, 1, true, 1, 0, {{0, {.rate = 0.5}}}}),
          of(Read{{}, {all, {{0, Slot::weights, 3}, 0, 16}}}),
          of(ReadRows{{}, 0, blob_of(rows)}),
          of(GiveUp{{}, 1, "no"}),
          of(LetGo{}),
          of(Pool{{}, 1, false, {2.5}}),
          of(Close{}),
          of(Release{}),
          of(Goodbye{})};
}

/// A new server's replies, as far as it gives any.
std::vector<Message> replies_to(const std::vector<Message>& requests) {
  struct Script final : Line {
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
  job.options.token = "secret";
  Server(job, 1).converse(line);
  return line.replies;
}

std::string refusal_in(const Message& reply) {
  Reader reader(reply);
  return reader.next<Status>() == Status::refused ? reader.last<std::string>() : "";
}

TEST(ServerProtocol, Version5IsWhatItWas) {
  const std::vector<Message> requests = conversation();
  const std::vector<Message> replies = replies_to(requests);
  std::string bytes = *requests[0];  // Its reply is random.
  for (std::size_t index = 1; index < requests.size(); ++index) {
    EXPECT_EQ(Reader(replies.at(index)).next<Status>(), Status::ok) << refusal_in(replies[index]);
    bytes += *requests[index] + *replies[index];
  }
  const std::span weights = elements_of<float>(body_of<Read>(replies[13])[0]);
  EXPECT_THAT(std::vector(weights.begin(), weights.end()), ::testing::ElementsAre(-1, -1, 1, 1));
  EXPECT_TRUE(bytes == read_file(source_path("tests/server/golden/conversation-v5.bin")));
}

TEST(ServerProtocol, NothingIsAnsweredAfterAWrongGreeting) {
  const std::pair<Message, const char*> greetings[] = {
      {request(protocol_version, Hello{{}, "secreT", 0, 5, 0, 1}), "another token"},
      {request(protocol_version, Hello{{}, "", 0, 5, 0, 1}), "another token"},
      {request(protocol_version + 1, Hello{{}, "secret", 0, 5, 0, 1}), "version 5 of the protocol"},
      {request(protocol_version, Hello{{}, "secret", 0, 5, 1, 2}), "same list of servers"},
      {request(7, Find{}), "malformed"}};
  for (const auto& greeting : greetings) {
    const std::vector<Message> replies = replies_to({greeting.first, request(7, Find{})});
    ASSERT_EQ(replies.size(), 1);
    EXPECT_THAT(refusal_in(replies[0]), ::testing::HasSubstr(greeting.second));
  }
}

TEST(ServerProtocol, AShortMessageIsRefusedAndNoWrongNumberEndsTheServer) {
  const std::vector<Message> whole = conversation();
  for (std::size_t index = 2; index < 15; ++index) {
    for (std::size_t at = 2 * word_bytes; at < whole[index]->size(); at += word_bytes) {
      std::vector<Message> requests(whole.begin(), whole.begin() + index);
      requests.push_back(std::make_shared<std::string>(whole[index]->substr(0, at + 3)));
      EXPECT_THAT(refusal_in(replies_to(requests).at(index)), ::testing::HasSubstr("malformed"));
      for (const std::int64_t wrong : {std::int64_t{-1}, std::int64_t{1} << 62}) {
        std::string bytes = *whole[index];
        std::memcpy(&bytes[at], &wrong, word_bytes);
        requests.back() = std::make_shared<std::string>(bytes);
        EXPECT_EQ(replies_to(requests).size(), requests.size());
      }
    }
  }
}

}  // namespace
}  // namespace tensorlite::test
