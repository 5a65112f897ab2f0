#include "proof.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <tensorlite/core/error.h>

#include <array>

#include "system.h"

namespace tensorlite::cli {

std::string proof_of(const std::string& token, const std::string& message) {
  if (token.empty()) {
    return "none";
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  if (HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()),
           reinterpret_cast<const unsigned char*>(message.data()), message.size(), digest.data(),
           nullptr) == nullptr) {
    throw Error("launch: OpenSSL cannot compute HMAC-SHA-256. Check its configuration.");
  }
  return hexadecimal(digest);
}

bool proves(const std::string& proof, const std::string& token, const std::string& message) {
  const std::string right = proof_of(token, message);
  return proof.size() == right.size() &&
         CRYPTO_memcmp(proof.data(), right.data(), right.size()) == 0;
}

}  // namespace tensorlite::cli
