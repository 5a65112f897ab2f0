// How a line begins. Each end shows that it has the token without sending it, and nothing that was
// overheard serves again.

#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>

#include "strategy/control/addresses.h"
#include "strategy/control/line.h"

namespace tensorlite::detail {
namespace {

/// The number rises with any change to what processes send each other.
constexpr const char* version = TENSORLITE_VERSION ", protocol 6";

Draft opening() {
  std::string nonce(16, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(nonce.data()), 16) != 1) {
    fail("OpenSSL cannot draw random numbers. Check its configuration.");
  }
  const Draft made = draft();
  made->head.mutable_greeting()->set_version(version);
  made->head.mutable_greeting()->set_nonce(nonce);
  return made;
}

/// The caller's has its own nonce first, and the other's the other.
Draft proof(const std::string& token, const Parcel& own, const Parcel& other, char side) {
  const std::string words = side + own.head.greeting().nonce() + other.head.greeting().nonce();
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  if (HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()),
           reinterpret_cast<const unsigned char*>(words.data()), words.size(),
           reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
    fail("OpenSSL cannot compute HMAC-SHA-256. Check its configuration.");
  }
  const Draft made = draft();
  made->head.mutable_greeting()->set_proof(digest);
  return made;
}

bool is_same_proof(const Parcel& given, const Parcel& right) {
  const std::string& a = given.head.greeting().proof();
  const std::string& b = right.head.greeting().proof();
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), b.size()) == 0;
}

/// Whether the caller has the token. It is told if not.
bool is_welcome(Line& line, const Job& job) {
  const std::string& token = job.options.token;
  const auto is_early = [start = Clock::now()] { return seconds_since(start) < 5; };
  const auto answer = [&](const std::function<Message(const Parcel&)>& reply) {
    const Message request = line.await(is_early);
    const Message sent = request ? reply_of([&] { return reply(*request); }) : nullptr;
    if (sent) {
      line.send(sent);
    }
    return sent && sent->head.status() == Envelope::OK ? request : nullptr;
  };
  Message own;
  const Message theirs = answer([&](const Parcel& request) {
    if (const std::string& other = request.head.greeting().version(); other != version) {
      fail("it has tensorlite {}, and this process {:.40}. Run one build everywhere", version,
           escaped(other));
    }
    return own = opening();
  });
  return theirs && answer([&](const Parcel& request) {
           if (!is_same_proof(request, *proof(token, *theirs, *own, '>'))) {
             job.say("refused a process that has another token.");
             fail("it has another token. Give every process of the job the same TENSORLITE_TOKEN");
           }
           return proof(token, *own, *theirs, '<');
         });
}

}  // namespace

void outlast_statics() { OPENSSL_init_ssl(0, nullptr); }  // Started first, it cleans up last.

Message reply_of(const std::function<Message()>& answer) {
  const Draft reply = draft();
  reply->head.set_status(Envelope::REFUSED);
  try {
    return answer();
  } catch (const Interruption& interruption) {
    reply->head.set_status(interruption.status);
    reply->head.set_text(interruption.text);
  } catch (const std::bad_alloc&) {
    reply->head.set_text("a server is out of memory. Use more servers.");
  } catch (const std::exception& error) {
    reply->head.set_text(error.what());
  }
  return reply;
}

Message Line::await(const std::function<bool()>& goes_on) {
  Message next;
  while (!next && fault().empty() && goes_on()) {
    next = receive();
  }
  return next;
}

std::shared_ptr<void> listen(const Job& job, const Address& numeric,
                             std::function<void(Line&)> converse) {
  return listen_to_all(job, numeric, [job, converse = std::move(converse)](Line& line) {
    if (is_welcome(line, job)) {
      converse(line);
    }
  });
}

std::unique_ptr<Line> dial(const Job& job, const Address& address, const std::string& name,
                           std::string& obstacle, const std::function<bool()>& goes_on) {
  const std::string target = target_of(job, address, obstacle);
  std::unique_ptr<Line> line = target.empty() ? nullptr : open_line(job, target, address);
  const auto ask = [&, start = Clock::now()](const Message& request) {
    line->send(request);
    const Message reply = line->await(
        [&] { return goes_on() && seconds_since(start) < 2 * job.options.peer_timeout_seconds; });
    obstacle = reply ? "" : line->fault().empty() ? "it does not answer" : line->fault();
    if (reply && reply->head.status() != Envelope::OK) {
      fail("{} refused this process: {:.200}.", name, escaped(reply->head.text()));
    }
    if (obstacle.find("handshake failed") != std::string::npos ||
        obstacle.find("peer certificate") != std::string::npos) {
      fail(
          "TLS with {} failed: {}. Start it with TLS too, and a certificate for that name or "
          "address from the authority that the others are given.",
          name, obstacle);
    }
    return reply;
  };
  const Message own = opening();
  const Message theirs = line ? ask(own) : nullptr;
  const Message shown = theirs ? ask(proof(job.options.token, *own, *theirs, '>')) : nullptr;
  if (shown && !is_same_proof(*shown, *proof(job.options.token, *theirs, *own, '<'))) {
    fail("what answers for {} is not of this job. Give it a port that is free.", name);
  }
  return shown ? std::move(line) : nullptr;
}

}  // namespace tensorlite::detail
