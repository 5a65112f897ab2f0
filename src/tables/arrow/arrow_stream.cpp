#include <tensorlite/interop/arrow.h>

#include <system_error>

#include "core/fail.h"
#include "tables/arrow/arrow_rows.h"
#include "tables/files/reader.h"

namespace tensorlite {
namespace {

using detail::ArrowOwner;

void require_success(ArrowArrayStream& stream, std::string_view name, int status) {
  if (status != 0) {
    const char* const reason = stream.get_last_error(&stream);
    detail::fail("{}: its producer failed: {}", name,
                 reason != nullptr ? reason : std::generic_category().message(status));
  }
}

}  // namespace

Table from_arrow(ArrowArrayStream* stream, const CsvOptions& options, std::string_view name) {
  if (stream == nullptr || stream->release == nullptr) {
    detail::fail("from_arrow: the stream is null or has been released. Export a new one.");
  }
  ArrowOwner<ArrowArrayStream> owner(*stream);
  ArrowArrayStream& own = owner.get();
  ArrowSchema given{};
  require_success(own, name, own.get_schema(&own, &given));
  const ArrowOwner<ArrowSchema> schema(given);
  // A stream gives each batch once, and reading may take several passes.
  std::vector<ArrowOwner<ArrowArray>> batches;
  while (true) {
    ArrowArray batch{};
    require_success(own, name, own.get_next(&own, &batch));
    if (batch.release == nullptr) {
      break;
    }
    batches.emplace_back(batch);
  }
  const auto read = [&](std::int64_t limit, detail::RawBlocks& blocks) {
    detail::ArrowRows reader(schema.get(), blocks);
    for (const ArrowOwner<ArrowArray>& batch : batches) {
      reader.add(batch.get(), limit);
    }
    reader.finish();
    return std::int64_t{0};
  };
  return detail::read_whole({{.file = {std::string(name), "row"}, .read = read}}, options);
}

}  // namespace tensorlite
