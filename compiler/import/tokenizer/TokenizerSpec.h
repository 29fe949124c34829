#pragma once

#include "rlx/Plan.h"
#include "runtime/text/TextStep.h"

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rlxc {

/// A BPE tokenizer, whatever kind of file it came from.
struct TokenizerSpec {
  /// A token that is looked for in the text before BPE. The flags are those of tokenizer.json.
  struct AddedToken {
    std::string text;
    rlx::Token id = 0;
    bool special = false;
    bool normalized = false;
    bool singleWord = false;
    bool lstrip = false;
    bool rstrip = false;
    /// Never made from quoted text. Special tokens are control tokens whatever this says.
    bool control = false;
  };
  /// How a token's spelling becomes bytes of text, in this order.
  struct Decoder {
    std::vector<std::pair<std::string, std::string>> replacements;
    /// "<0x0A>" stands for a byte.
    bool byteFallback = false;
    /// Each character stands for a byte.
    bool byteLevel = false;
    /// Every token starts with a space.
    bool spaced = false;
    /// Dropped from the start of the whole text.
    int leadingSpaces = 0;
  };

  /// The file that errors name.
  std::string source;

  /// BPE's spellings by id, empty for an unused id. Added tokens may lie beyond its end.
  std::vector<std::string> vocabulary;
  /// Pairs of spellings, the earliest first.
  std::vector<std::pair<std::string, std::string>> merges;
  std::optional<std::string> unknown;
  bool fuseUnknown = false;
  bool byteFallback = false;
  /// A word that is in the vocabulary is one token, whatever the merges would make of it.
  bool ignoreMerges = false;
  /// BPE starts from bytes, which the vocabulary spells in GPT-2's alphabet, not from characters.
  bool byteLevel = false;

  std::vector<AddedToken> added;
  std::vector<rlx::TextStep> normalizer;
  std::vector<rlx::TextStep> preTokenizer;
  /// What the post-processor puts before and after a text.
  std::vector<rlx::Token> prefix;
  std::vector<rlx::Token> suffix;
  Decoder decoder;
};

/// Makes control tokens of the bracketed added tokens that the chat template spells out. Models
/// leave markers such as <tool_call> non-special so that decoding shows them, yet a message must
/// not forge them; other added tokens, such as <table> or a run of tabs, are ordinary text.
void markTemplateTokens(TokenizerSpec &spec, std::string_view chatTemplate);

/// The blob that rlx::Tokenizer opens. The same description gives the same bytes.
std::string packTokenizer(const TokenizerSpec &spec);

} // namespace rlxc
