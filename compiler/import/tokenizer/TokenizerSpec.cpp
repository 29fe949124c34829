#include "compiler/import/tokenizer/TokenizerSpec.h"

#include "runtime/support/Fail.h"
#include "runtime/text/StepChain.h"
#include "runtime/text/Tables.h"
#include "runtime/text/Tokenizer_generated.h"
#include "runtime/text/Utf8.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>

namespace rlxc {
namespace {

using flatbuffers::Offset;
using rlx::fail;
using rlx::kNoToken;
using rlx::Token;
namespace stored = rlx::stored;

/// The search for added tokens may read this many bytes at each place in the text.
constexpr size_t kMaxAddedBytes = 4096;

/// Leaves two slots in five empty, and always one.
size_t slotsFor(size_t entries) { return entries * 5 / 3 + 1; }

std::string rewritten(const rlx::StepChain &chain, std::string_view text) {
  std::string result;
  chain.run({.text = text}, [&](const rlx::Piece &piece) { result += piece.text; });
  return result;
}

/// Works out what one token adds to the text.
class TokenDecoder {
public:
  explicit TokenDecoder(const TokenizerSpec::Decoder &options)
      : options_(options), replace_(replaceSteps(options)) {
    for (int byte = 0; byte < 256; ++byte)
      alphabet_[rlx::byteSpelling(byte)] = static_cast<char>(byte);
  }

  std::string decode(std::string_view spelling) const {
    std::string text = rewritten(replace_, spelling);
    if (options_.spaced && !text.empty())
      return " " + text;
    if (options_.byteFallback && text.size() == 6 && text.starts_with("<0x") && text[5] == '>') {
      uint8_t byte = 0;
      if (std::from_chars(&text[3], &text[5], byte, 16).ptr == &text[5])
        return {static_cast<char>(byte)};
    }
    return options_.byteLevel ? fromAlphabet(text) : text;
  }

private:
  static std::vector<rlx::TextStep> replaceSteps(const TokenizerSpec::Decoder &options) {
    if (options.replacements.size() > rlx::kMaxSteps)
      fail("the decoder has more than the limit of {} steps", rlx::kMaxSteps);
    std::vector<rlx::TextStep> steps;
    steps.reserve(options.replacements.size());
    for (const auto &[from, to] : options.replacements)
      steps.push_back({.pattern = from, .text = to});
    return steps;
  }

  /// An added token may have characters outside the alphabet, and then stands for itself.
  std::string fromAlphabet(std::string_view text) const {
    std::string bytes;
    for (std::string_view rest = text; !rest.empty();) {
      const auto letter = alphabet_.find(rlx::firstCharacter(rest));
      if (letter == alphabet_.end())
        return std::string(text);
      bytes += letter->second;
      rest.remove_prefix(letter->first.size());
    }
    return bytes;
  }

  const TokenizerSpec::Decoder &options_;
  rlx::StepChain replace_;
  std::map<std::string_view, char> alphabet_;
};

/// Each table is built in a statement of its own: the order of a call's arguments, and with it
/// that of the bytes, would depend on the C++ compiler.
class Packer {
public:
  explicit Packer(const TokenizerSpec &spec) : spec_(spec) {}

  std::string pack() {
    const auto normalizer = packSteps(spec_.normalizer);
    const auto preTokenizer = packSteps(spec_.preTokenizer);
    indexTokens();
    const auto vocabulary = packVocabulary();
    const auto bpe = packBpe();
    const auto rawAdded = packAdded(false);
    const auto normalizedAdded = packAdded(true);
    const auto prefix = packIds(spec_.prefix);
    const auto suffix = packIds(spec_.suffix);
    stored::FinishTokenizerBuffer(
        out_, stored::CreateTokenizer(out_, vocabulary, bpe, rawAdded, normalizer, normalizedAdded,
                                      preTokenizer, prefix, suffix, spec_.decoder.leadingSpaces));
    return {reinterpret_cast<const char *>(out_.GetBufferPointer()), out_.GetSize()};
  }

private:
  /// The slot that holds this spelling's id, or the empty one where it belongs.
  Token &slotOf(std::string_view spelling) {
    size_t slot = rlx::homeSlot(rlx::spellingKey(spelling), slots_.size());
    while (slots_[slot] != kNoToken && spellings_[slots_[slot]] != spelling)
      slot = rlx::nextSlot(slot, slots_.size());
    return slots_[slot];
  }

  Token findInModel(std::string_view spelling) {
    const Token token = slotOf(spelling);
    return token != kNoToken && (flags_[token] & rlx::kInModel) ? token : kNoToken;
  }

  void addToken(size_t id, std::string_view spelling, int flags) {
    if (id >= rlx::kMaxTokens)
      fail("the id {} is over the limit of {} tokens", id, rlx::kMaxTokens);
    if (rlx::findInvalidUtf8(spelling) != std::string_view::npos)
      fail("token {} is not valid UTF-8", id);
    spellings_.resize(std::max(spellings_.size(), id + 1));
    flags_.resize(spellings_.size());
    if (!spellings_[id].empty() && spellings_[id] != spelling)
      fail("'{}' and '{}' have the same id, {}", spellings_[id], spelling, id);
    spellings_[id] = spelling;
    flags_[id] |= flags;
    slotOf(spelling) = static_cast<Token>(id);
  }

  void indexTokens() {
    slots_.assign(slotsFor(spec_.vocabulary.size() + spec_.added.size()), kNoToken);
    for (size_t id = 0; id < spec_.vocabulary.size(); ++id)
      if (!spec_.vocabulary[id].empty())
        addToken(id, spec_.vocabulary[id], rlx::kInModel);
    if (spellings_.empty())
      fail("the vocabulary is empty");

    const rlx::StepChain normalizer(spec_.normalizer);
    for (const TokenizerSpec::AddedToken &token : spec_.added) {
      addToken(token.id, token.text,
               (token.special ? rlx::kSpecial | rlx::kControl : 0) |
                   (token.control ? rlx::kControl : 0) | (token.singleWord ? rlx::kSingleWord : 0) |
                   (token.lstrip ? rlx::kLeftStrip : 0) | (token.rstrip ? rlx::kRightStrip : 0));
      patterns_[token.id] = token.normalized ? rewritten(normalizer, token.text) : token.text;
      if (const size_t size = patterns_[token.id].size(); size == 0 || size > kMaxAddedBytes)
        fail("added token {} is {} bytes long once normalized, and must be from 1 to {}", token.id,
             size, kMaxAddedBytes);
    }
  }

  template <class StringAt> Offset<stored::Strings> packStrings(size_t count, StringAt stringAt) {
    std::vector<uint32_t> offsets = {0};
    std::vector<uint8_t> bytes;
    for (size_t index = 0; index < count; ++index) {
      const auto text = stringAt(index);
      bytes.insert(bytes.end(), text.begin(), text.end());
      offsets.push_back(bytes.size());
    }
    return stored::CreateStringsDirect(out_, &offsets, &bytes);
  }

  Offset<stored::Vocabulary> packVocabulary() {
    const TokenDecoder decoder(spec_.decoder);
    const auto flags = out_.CreateVector(flags_);
    const auto spellings = packStrings(flags_.size(), [&](size_t id) { return spellings_[id]; });
    const auto decoded = packStrings(flags_.size(), [&](size_t id) {
      const auto added = patterns_.find(static_cast<Token>(id));
      return decoder.decode(added == patterns_.end() ? spellings_[id] : added->second);
    });
    const auto slots = out_.CreateVector(slots_);
    return stored::CreateVocabulary(out_, flags, spellings, decoded, slots);
  }

  Offset<stored::Bpe> packBpe() {
    const size_t count = spec_.merges.size();
    if (count > rlx::kMaxMerges)
      fail("there are {} merges, over the limit of {}", count, rlx::kMaxMerges);
    std::vector<uint64_t> merges(slotsFor(count), rlx::kNoMerge);
    std::vector<Token> results;
    std::vector<uint64_t> joins(count / 16 + 1);
    for (const auto &[left, right] : spec_.merges) {
      const auto require = [&](std::string_view spelling) {
        const Token token = findInModel(spelling);
        if (token == kNoToken)
          fail("the merge of '{}' and '{}' needs the token '{}', which is not in the vocabulary",
               left, right, spelling);
        return token;
      };
      const Token leftId = require(left);
      const uint64_t key = rlx::pairKey(leftId, require(right));
      size_t slot = rlx::homeSlot(key, merges.size());
      // A pair that is listed twice has its later rank, as in `tokenizers`.
      while (merges[slot] != rlx::kNoMerge && merges[slot] >> rlx::kRankBits != key)
        slot = rlx::nextSlot(slot, merges.size());
      merges[slot] = key << rlx::kRankBits | results.size();
      results.push_back(require(left + right));

      const Token last = findInModel(rlx::lastCharacter(left));
      const Token first = findInModel(rlx::firstCharacter(right));
      if (last != kNoToken && first != kNoToken) {
        const size_t bit = rlx::homeSlot(rlx::pairKey(last, first), joins.size() * 64);
        joins[bit / 64] |= uint64_t{1} << bit % 64;
      }
    }

    std::vector<Token> byteIds(256);
    std::vector<Token> fallbackIds(256, kNoToken);
    for (int byte = 0; byte < 256; ++byte) {
      const std::string itself(1, static_cast<char>(byte));
      byteIds[byte] = findInModel(spec_.byteLevel ? rlx::byteSpelling(byte) : itself);
      if (spec_.byteFallback)
        fallbackIds[byte] = findInModel(fmt::format("<0x{:02X}>", byte));
    }
    const Token unknown = spec_.unknown ? findInModel(*spec_.unknown) : kNoToken;
    if (spec_.unknown && unknown == kNoToken && !coversEveryByte(byteIds, fallbackIds))
      fail("the unknown token '{}' is not in the vocabulary", *spec_.unknown);
    return stored::CreateBpeDirect(out_, &merges, &results, &joins, &byteIds, &fallbackIds, unknown,
                                   spec_.fuseUnknown, spec_.ignoreMerges, spec_.byteLevel);
  }

  bool coversEveryByte(const std::vector<Token> &byteIds,
                       const std::vector<Token> &fallbackIds) const {
    return std::ranges::count(spec_.byteLevel ? byteIds : fallbackIds, kNoToken) == 0;
  }

  Offset<stored::AddedSet> packAdded(bool normalized) {
    std::vector<Token> ids;
    std::vector<uint32_t> starts(257);
    for (const TokenizerSpec::AddedToken &token : spec_.added) {
      if (token.normalized == normalized) {
        ids.push_back(token.id);
        ++starts[static_cast<uint8_t>(patterns_[token.id][0]) + 1];
      }
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    const auto pattern = [&](Token id) { return std::string_view(patterns_[id]); };
    std::ranges::sort(ids, {}, [&](Token id) { return std::pair(pattern(id), id); });
    const auto patterns = packStrings(ids.size(), [&](size_t at) { return pattern(ids[at]); });
    return stored::CreateAddedSetDirect(out_, patterns, &ids, &starts);
  }

  Offset<flatbuffers::Vector<Offset<stored::Step>>>
  packSteps(const std::vector<rlx::TextStep> &steps) {
    if (steps.size() > rlx::kMaxSteps)
      fail("a normalizer or pre-tokenizer has more than the limit of {} steps", rlx::kMaxSteps);
    const rlx::StepChain compiles(steps); // so that a bad pattern fails now, and not at run time
    std::vector<Offset<stored::Step>> packed;
    for (const rlx::TextStep &step : steps) {
      const auto pattern = out_.CreateString(step.pattern);
      const auto text = out_.CreateString(step.text);
      packed.push_back(stored::CreateStep(out_, static_cast<uint8_t>(step.kind), pattern,
                                          step.regex, text, static_cast<uint8_t>(step.delimiter),
                                          step.invert));
    }
    return out_.CreateVector(packed);
  }

  Offset<flatbuffers::Vector<Token>> packIds(const std::vector<Token> &ids) {
    for (const Token id : ids)
      if (static_cast<size_t>(id) >= spellings_.size())
        fail("the post-processor adds the id {}, but there are {} tokens", id, spellings_.size());
    return out_.CreateVector(ids);
  }

  const TokenizerSpec &spec_;
  flatbuffers::FlatBufferBuilder out_;
  std::vector<std::string_view> spellings_;
  std::vector<uint8_t> flags_;
  std::vector<Token> slots_;
  /// What is looked for in the text, by added token.
  std::map<Token, std::string> patterns_;
};

} // namespace

void markTemplateTokens(TokenizerSpec &spec, std::string_view chatTemplate) {
  for (TokenizerSpec::AddedToken &token : spec.added) {
    const std::string_view text = token.text;
    const bool bracketed = (text.starts_with('<') && text.ends_with('>')) ||
                           (text.starts_with('[') && text.ends_with(']'));
    if (bracketed && chatTemplate.find(text) != std::string_view::npos)
      token.control = true;
  }
}

std::string packTokenizer(const TokenizerSpec &spec) {
  try {
    return Packer(spec).pack();
  } catch (const rlx::Error &error) {
    fail("{}: {}", spec.source, error.what());
  }
}

} // namespace rlxc
