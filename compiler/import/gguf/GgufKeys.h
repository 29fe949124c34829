#pragma once

#include "compiler/import/gguf/GgufFile.h"

#include <set>

namespace rlxc {

/// The keys under an architecture's name. It notes which are asked for, to refuse the rest.
class GgufKeys {
public:
  GgufKeys(const GgufMetadata &metadata, std::string_view architecture)
      : metadata_(metadata), prefix_(std::string(architecture) + ".") {}

  template <class T> std::optional<T> find(const std::string &key) {
    return metadata_.find<T>(note(key));
  }

  /// Null for an absent key.
  nlohmann::json any(const std::string &key);

  /// A whole number from 1 to `most`.
  int64_t size(const std::string &key, std::optional<int64_t> fallback = {},
               int64_t most = INT32_MAX);
  /// A whole number from 0, which an absent key stands for, to `most`.
  int64_t count(const std::string &key, int64_t most = INT32_MAX);
  /// The size for each layer, from a list or from one number for all.
  std::vector<int64_t> sizes(const std::string &key, int64_t layers,
                             std::optional<int64_t> fallback = {});

  /// Refuses a number that is not 0, which stands for none, or close to `expected`.
  void expect(const std::string &key, double expected, std::string_view meaning);

  [[noreturn]] void reject(const std::string &key, std::string_view reason) const {
    metadata_.reject(prefix_ + key, reason);
  }

  void rejectUnread() const;

private:
  const std::string &note(const std::string &key) { return *read_.insert(prefix_ + key).first; }

  int64_t checked(const std::string &key, int64_t value, int64_t least, int64_t most) const;

  const GgufMetadata &metadata_;
  std::string prefix_;
  std::set<std::string> read_;
};

} // namespace rlxc
