#include "strategy/server/outbox.h"

#include <tensorlite/core/ops.h>

#include "core/raw_bytes.h"
#include "core/thread_state.h"

namespace tensorlite::detail::ps {
namespace {

using Bytes = std::vector<std::byte>;

}  // namespace

Blob Outbox::keep(const Tensor& tensor) {
  const TensorImpl& kept = impl(tensors_.emplace_back(tensor.contiguous()));
  return {kept.address(), static_cast<std::size_t>(kept.layout.bytes())};
}

Blob Outbox::keep(Bytes bytes) { return buffers_.emplace_back(std::move(bytes)); }

std::span<std::byte> Outbox::room(std::int64_t bytes) { return buffers_.emplace_back(bytes); }

void Outbox::add(std::int64_t entry, const Tensor& parameter, RowRange subtree, Blob values,
                 bool is_carried) {
  const Part whole{.entry = entry,
                   .form = is_carried ? Part::Form::carried : Part::Form::plain,
                   .subtree = subtree,
                   .values = values};
  if (parameter.numel() == 0) {
    return;
  }
  if (!is_carried && parameter.dtype() == float32 && compression_ != nullptr) {
    add_compressed(whole, parameter);
  } else {
    add_dense(whole);
  }
}

void Outbox::add_weights(std::int64_t entry, const Tensor& tensor) {
  const PlainOps plain;
  add_dense({.entry = entry, .form = Part::Form::weights, .values = keep(tensor)});
}

void Outbox::add_dense(Part whole) {
  const Stripe& stripe = session_.stripe(whole.entry);
  const Blob values = whole.values;
  for (std::int64_t row = 0; row < stripe.rows; row = stripe.block_end(row)) {
    const std::int64_t row_bytes = std::ssize(values) / stripe.rows;
    whole.first = row;
    whole.count = stripe.block_end(row) - row;
    whole.values = values.subspan(row * row_bytes, whole.count * row_bytes);
    queues_[stripe.server_of(row)].parts.push_back(whole);
  }
}

void Outbox::add_compressed(Part whole, const Tensor& parameter) {
  const PlainOps plain;
  const Override<Device> on_host(this_thread.gpu, {});
  Feedback& feedback = compression_->feedback;
  const Stripe& stripe = session_.stripe(whole.entry);
  const std::int64_t rank = compression_->rank;
  if (rank == 0) {
    Bytes rounded(parameter.numel() * sizeof(BFloat16));
    feedback.round(whole.entry, elements_of<float>(whole.values),
                   std::span(reinterpret_cast<BFloat16*>(rounded.data()), parameter.numel()));
    whole.form = Part::Form::bfloat16;
    whole.values = keep(std::move(rounded));
  } else if (feedback.has_low_rank(whole.entry) && stripe.rows == parameter.size(0) &&
             rank <= block_bytes / stripe.row_bytes()) {
    const Tensor gradient =
        make_tensor(contiguous_layout(parameter.shape(), float32),
                    Storage::borrowed(const_cast<std::byte*>(whole.values.data())));
    const Tensor right = feedback.right(whole.entry, feedback.left(whole.entry, gradient));
    whole.form = Part::Form::low_rank;
    whole.values = keep(feedback.directions(whole.entry));
    whole.right = keep(right);
    static_cast<void>(feedback.finish(whole.entry, right));
  }
  add_dense(whole);
}

void Outbox::add_rows(std::int64_t entry, const Gradient& gradient, RowRange positions,
                      bool is_carried) {
  const Stripe& stripe = session_.stripe(entry);
  const std::span listed = elements_of<std::int64_t>(bytes_to_read(gradient.rows));
  const Blob values = bytes_to_read(gradient.values);
  const std::int64_t pieces =
      gradient.values.size(1) / stripe.width;  // Several for a very long row.
  std::vector<std::pair<Numbers, Bytes>> by_server(queues_.size());
  for (std::int64_t at = positions.first * pieces; at < positions.end() * pieces; ++at) {
    const std::int64_t row = listed[at / pieces] * pieces + at % pieces;
    const Blob own = values.subspan(at * stripe.row_bytes(), stripe.row_bytes());
    auto& [rows, bytes] = by_server[stripe.server_of(row)];
    rows.push_back(row);
    bytes.insert(bytes.end(), own.begin(), own.end());
  }
  for (int server = 0; server < std::ssize(by_server); ++server) {
    add_listed({.entry = entry, .form = is_carried ? Part::Form::carried : Part::Form::plain},
               server, by_server[server].first, keep(std::move(by_server[server].second)));
  }
}

void Outbox::add_listed(Part part, int server, const Numbers& rows, Blob values) {
  const Blob listed = keep(Bytes(blob_of(rows).begin(), blob_of(rows).end()));
  for (std::int64_t first = 0; first < std::ssize(rows); first += part.count) {
    const std::int64_t row_bytes = std::ssize(values) / std::ssize(rows);
    part.count = std::min(ceil_div(block_bytes, row_bytes + word_bytes), std::ssize(rows) - first);
    part.rows = listed.subspan(first * word_bytes, part.count * word_bytes);
    part.values = values.subspan(first * row_bytes, part.count * row_bytes);
    queues_[server].parts.push_back(part);
  }
}

Draft Outbox::next_push(int server, const Push& settings) {
  Queue& queue = queues_[server];
  const Draft push = message(session_.id(), &Envelope::mutable_push, settings);
  push->head.mutable_push()->set_attempt(attempt_);
  push->head.mutable_push()->set_sequence(queue.sent++);
  push->head.mutable_push()->set_replaces(replaces_);
  std::int64_t bytes = 0;
  auto end = queue.parts.begin();
  for (; end != queue.parts.end() && bytes < 2 * block_bytes; ++end) {
    bytes += std::ssize(end->rows) + std::ssize(end->values) + std::ssize(end->right) +
             std::int64_t{sizeof(Part)};
  }
  push->tensors.reserve(bytes);
  std::for_each(queue.parts.begin(), end, [&](const Part& part) { add_part(*push, part); });
  queue.parts.erase(queue.parts.begin(), end);
  return push;
}

void Outbox::flush() {
  while (!is_empty()) {
    std::vector<Message> requests(queues_.size());
    for (int server = 0; server < std::ssize(queues_); ++server) {
      requests[server] = queues_[server].parts.empty() ? nullptr : next_push(server, {});
    }
    session_.client().call_all(requests);
  }
}

double Outbox::finish(const Push& last, const std::function<void()>& meanwhile) {
  for (;;) {
    std::vector<Draft> pushes(queues_.size());
    for (int server = 0; server < std::ssize(queues_); ++server) {
      pushes[server] = next_push(server, last);
    }
    // No server is asked to wait while another still has parts to come.
    for (const Draft& push : is_empty() ? std::span<Draft>() : pushes) {
      push->head.mutable_push()->clear_members();
    }
    ExactSum squares;
    bool is_complete = true;
    for (const Message& reply : session_.client().call_all({pushes.begin(), pushes.end()})) {
      ExactSum own;
      const auto& digits = reply->head.summed().squares();
      is_complete = is_complete && digits.size() == std::ssize(own.digits);
      std::copy_n(digits.begin(), is_complete ? digits.size() : 0, own.digits.begin());
      squares += own;
    }
    if (is_complete) {
      return squares.value();
    }
    if (pushes[0]->head.push().members_size() > 0) {
      meanwhile();
    }
  }
}

}  // namespace tensorlite::detail::ps
