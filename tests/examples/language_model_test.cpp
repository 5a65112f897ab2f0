#include <lzma.h>
#include <tensorlite/autograd/autograd.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>

#include <nlohmann/json.hpp>

#include "examples/running.h"
#include "language_model/model.h"
#include "language_model/text.h"
#include "support/matchers.h"

namespace tensorlite::test {
namespace {

namespace lm = examples::language_model;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string tiny = "--layers 1 --heads 2 --width 32 --context 8 ";

std::string repeated(const std::string& piece, int times) {
  std::string text;
  for (int time = 0; time < times; ++time) {
    text += piece;
  }
  return text;
}

std::string packed_with_xz(const std::string& bytes) {
  std::string packed(lzma_stream_buffer_bound(bytes.size()), '\0');
  std::size_t size = 0;
  EXPECT_EQ(lzma_easy_buffer_encode(
                0, LZMA_CHECK_CRC32, nullptr, reinterpret_cast<const std::uint8_t*>(bytes.data()),
                bytes.size(), reinterpret_cast<std::uint8_t*>(packed.data()), &size, packed.size()),
            LZMA_OK);
  return packed.substr(0, size);
}

TEST(Text, IsTheSameHoweverItWasSaved) {
  const TempDir folder;
  const std::string plain = "naïve\n😀 €\n";
  for (const std::string& saved :
       {plain, std::string("\xEF\xBB\xBFnaïve\r\n😀 €\r\n"), packed_with_xz(plain)}) {
    EXPECT_EQ(lm::read_text(folder.write("text", saved)), U"naïve\n😀 €\n");
  }
  const std::string longer = repeated(plain, 20'000);
  const std::u32string text = lm::read_text(folder.write("text", packed_with_xz(longer)));
  const lm::Alphabet alphabet(text);
  EXPECT_EQ(alphabet.size(), 9);
  EXPECT_TRUE(alphabet.decode(alphabet.encode(text)) == longer);
}

TEST(Text, WindowsHaveEachTargetOnce) {
  const Batch batch = lm::windows({1, 2, 3, 4, 5}, 3, 3).batch(9).epoch(0).next().value();
  EXPECT_THAT(batch[0], IsExactly(tensor({{1, 2, 3}, {4, 5, 0}})));
  EXPECT_THAT(batch[1], IsExactly(tensor({{2, 3, 4}, {5, -1, -1}})));
  EXPECT_EQ(lm::windows({1, 2, 3, 4}, 3, 3).batches_per_epoch(), 1);
  EXPECT_THAT(lm::windows({1, 2, 3, 4, 5}, 3, 1).batch(9).epoch(0).next().value()[1],
              IsExactly(tensor({{2, 3, 4}, {3, 4, 5}})));
}

TEST(Gpt, StartsAsGpt2Does) {
  const StateDict state = lm::Gpt(65, {.layers = 2}).state_dict();
  EXPECT_EQ(state.size(), 2 + 2 * 6 + 1);  // No bias, and no table of the output's own.
  EXPECT_NEAR(stddev(state.at("tokens.weight")).item(), 0.02, 0.001);
  EXPECT_NEAR(stddev(state.at("blocks.1.self_attn.in_proj_weight")).item(), 0.02, 0.001);
  EXPECT_NEAR(stddev(state.at("blocks.1.self_attn.out_proj.weight")).item(), 0.01, 0.001);
  EXPECT_NEAR(stddev(state.at("blocks.0.linear2.weight")).item(), 0.01, 0.001);
}

TEST(Gpt, GeneratesTheSameWithItsCache) {
  const lm::Gpt model(11, {.layers = 2, .heads = 2, .width = 8, .context = 7, .dropout = 0.5});
  const auto guard = no_grad();
  for (const Tensor& parameter : model.parameters()) {
    parameter.copy_(randn_like(parameter));  // So that the context decides what is drawn.
  }
  for (const std::size_t length : {1, 7, 12}) {
    for (const double temperature : {0.0, 2.0}) {
      const auto run = [&](bool cached) {
        manual_seed(1);
        return lm::generate(model, std::vector<std::int64_t>(length, 3), {30, temperature, cached});
      };
      EXPECT_EQ(run(true).size(), 30);
      EXPECT_EQ(run(true), run(false));
    }
  }
  const Tensor ids = randint(0, 11, {2, 7});
  lm::Cache cache;
  const Tensor first = model(ids.slice(1, 0, 4), &cache);
  EXPECT_THAT(cat({first, model(ids.slice(1, 4), &cache)}, 1), IsCloseTo(model(ids), 1e-4, 1e-4));
}

TEST(LanguageModelProgram, LearnsUnderEachStrategyAndResumes) {
  const TempDir folder;
  const std::string line = "\"añbc\\\n";
  folder.write("text", repeated(line, 60));
  const std::string flags = "text --json --steps 200 --generate 20 --temperature 0 " + tiny;
  std::vector<double> losses;
  for (const char* more :
       {"--strategy single", "--devices cpu:0,cpu:1 --checkpoint saved", "--checkpoint saved"}) {
    const Outcome outcome = run_example(folder, flags + more);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const auto result = nlohmann::json::parse(outcome.out);
    EXPECT_EQ(result.at("steps"), 200);
    EXPECT_GT(result.at("seconds"), 0);
    EXPECT_EQ(result.at("sample"), repeated(line, 3));
    losses.push_back(result.at("validation_loss"));
    EXPECT_EQ(outcome.err.find("resumed after step 200") != std::string::npos, losses.size() == 3);
  }
  const auto near = ::testing::DoubleNear(losses[0], 0.01);
  EXPECT_THAT(losses, ElementsAre(::testing::Lt(0.3), near, near));
}

TEST(LanguageModelProgram, ScoresOnlyTheLastTenth) {
  const TempDir folder;
  folder.write("text", repeated("ab", 90) + repeated("b", 20));
  const Outcome outcome =
      run_example(folder, "text --steps 60 --prompt ab --generate 4 --temperature 0 " + tiny);
  EXPECT_THAT(outcome.out, ::testing::MatchesRegex(
                               "validation loss [1-9]\\.[0-9]+ on 20 characters\n\nababab\n"));
}

TEST(LanguageModelProgram, NamesWhatIsWrongWithItsInput) {
  const TempDir folder;
  const std::string good = repeated("to be\n", 50);
  folder.write("good", good);
  folder.write("empty", "");
  folder.write("short", good.substr(0, 72));
  folder.write("latin", "to be\nna\xEFve\n" + good);
  folder.write("wide", repeated(std::string("a\0", 2), 100));
  folder.write("cut", packed_with_xz(good).substr(0, 40));
  const std::pair<const char*, const char*> cases[] = {
      {"missing", "cannot read missing: No such file"},
      {".", "cannot read .: Is a directory"},
      {"empty", "empty has 0 characters"},
      {"short", "short has 72 characters, but training and validation need 73"},
      {"latin", "latin is not UTF-8 text, from line 2"},
      {"wide", "wide is not UTF-8 text"},
      {"cut", "cannot unpack cut"},
      {"good --prompt toé", "has no 'é'"}};
  for (const auto& [arguments, words] : cases) {
    const Outcome outcome = run_example(folder, std::string("--steps 1 ") + arguments);
    EXPECT_EQ(outcome.status, 1) << arguments;
    EXPECT_THAT(outcome.err, AllOf(HasSubstr(words), ::testing::Not(HasSubstr("step 1"))));
  }
  for (const char* flags : {"", "good --heads 3", "good --context 0", "good --temperature=-1",
                            "good good", "good --epochs 1"}) {
    EXPECT_EQ(run_example(folder, std::string("--steps 1 ") + flags).status, 2) << flags;
  }
}

}  // namespace
}  // namespace tensorlite::test
