#pragma once

#include "rlx/Plan.h"
#include "runtime/support/File.h"
#include "runtime/text/MarkedText.h"

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace rlx {

/// Whether to put the post-processor's tokens, such as a BOS, around the text's own.
enum class AddSpecial : bool { No, Yes };

/// A BPE tokenizer, read in place from the blob that the compiler made. Copies share it, and any
/// number of threads may use it at once.
class Tokenizer {
public:
  static constexpr size_t kMaxTextBytes = size_t{1} << 30;

  /// `blob` must be aligned to 8 bytes and outlive the tokenizer. Opening does not read the large
  /// tables, so any method may be the one to throw for a damaged blob.
  explicit Tokenizer(Bytes blob);

  /// One more than the greatest id.
  int size() const;

  /// The ids that `tokenizers` gives: every added token is matched, special or not. Text that is
  /// not UTF-8 is an error with the offset of the first bad byte.
  std::vector<Token> encode(std::string_view text, AddSpecial add = AddSpecial::No) const;
  /// The same, except that no control token is made from quoted bytes.
  std::vector<Token> encode(const MarkedText &text, AddSpecial add = AddSpecial::No) const;

  /// The token that the vocabulary spells this way, such as "<eos>".
  std::optional<Token> find(std::string_view spelling) const;
  /// The inverse of find(). Empty for an id that is no token.
  std::string_view spelling(Token token) const;
  /// What the token adds to decoded text, which may be part of a character. Empty for an id that
  /// is no token. TextStream.h turns tokens into valid text.
  std::string_view bytes(Token token) const;
  bool isSpecial(Token token) const;
  /// How many spaces decoding drops from the start of a text, because encoding put them there.
  int leadingSpaces() const;

private:
  struct State;
  std::shared_ptr<const State> state_;
};

} // namespace rlx
