#include "runtime/text/Tokenizer.h"

#include "runtime/support/Fail.h"
#include "runtime/text/AddedTokens.h"
#include "runtime/text/Bpe.h"
#include "runtime/text/StepChain.h"
#include "runtime/text/Utf8.h"

#include <algorithm>

namespace rlx {
namespace {

const stored::Tokenizer &verified(Bytes blob) {
  if (reinterpret_cast<uintptr_t>(blob.data()) % 8 != 0)
    fail("a tokenizer's bytes must be aligned to 8");
  expectIntact(blob.size() >= 8 && blob.size() < FLATBUFFERS_MAX_BUFFER_SIZE);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(blob.data()), blob.size());
  expectIntact(stored::VerifyTokenizerBuffer(verifier));
  return *stored::GetTokenizer(blob.data());
}

std::vector<TextStep> readSteps(const flatbuffers::Vector<flatbuffers::Offset<stored::Step>> &all) {
  expectIntact(all.size() <= kMaxSteps);
  std::vector<TextStep> steps;
  for (const stored::Step *stored : all) {
    TextStep step{.kind = static_cast<TextStep::Kind>(stored->kind()),
                  .pattern = stored->pattern()->str(),
                  .regex = stored->regex(),
                  .text = stored->text()->str(),
                  .delimiter = static_cast<TextStep::Delimiter>(stored->delimiter()),
                  .invert = stored->invert()};
    expectIntact(step.kind <= TextStep::Kind::Split &&
                 findInvalidUtf8(step.pattern) == std::string_view::npos &&
                 findInvalidUtf8(step.text) == std::string_view::npos);
    steps.push_back(std::move(step));
  }
  return steps;
}

void checkText(std::string_view text) {
  if (text.size() > Tokenizer::kMaxTextBytes)
    fail("the text is {}, over the tokenizer's limit of {}", formatBytes(text.size()),
         formatBytes(Tokenizer::kMaxTextBytes));
  if (const size_t at = findInvalidUtf8(text); at != std::string_view::npos)
    fail("the text is not valid UTF-8 at byte {} (0x{:02X}). Convert it to UTF-8.", at,
         static_cast<uint8_t>(text[at]));
}

} // namespace

struct Tokenizer::State {
  const stored::Tokenizer &root;
  Vocabulary vocabulary{*root.vocabulary()};
  AddedTokens rawAdded{*root.raw_added(), vocabulary};
  StepChain normalizer{readSteps(*root.normalizer())};
  AddedTokens normalizedAdded{*root.normalized_added(), vocabulary};
  StepChain preTokenizer{readSteps(*root.pre_tokenizer())};

  explicit State(Bytes blob) : root(verified(blob)) {}

  std::vector<Token> encode(const Piece &input, AddSpecial add) const {
    std::vector<Token> out;
    const auto addSpecial = [&](const flatbuffers::Vector<Token> *tokens) {
      if (add == AddSpecial::Yes)
        for (const Token token : view(tokens))
          out.push_back(vocabulary.checked(token));
    };
    Bpe bpe(*root.bpe(), vocabulary, out);
    const PieceSink onWord = [&](const Piece &piece) { bpe.encode(piece); };
    const PieceSink onPlain = [&](const Piece &piece) { preTokenizer.run(piece, onWord); };
    const PieceSink onNormal = [&](const Piece &piece) {
      normalizedAdded.split(piece, out, onPlain);
    };
    const PieceSink onRaw = [&](const Piece &piece) { normalizer.run(piece, onNormal); };

    addSpecial(root.prefix());
    rawAdded.split(input, out, onRaw);
    addSpecial(root.suffix());
    return out;
  }
};

Tokenizer::Tokenizer(Bytes blob) : state_(std::make_shared<State>(blob)) {}

int Tokenizer::size() const { return state_->vocabulary.size(); }

std::vector<Token> Tokenizer::encode(std::string_view text, AddSpecial add) const {
  checkText(text);
  return state_->encode({.text = text, .first = true}, add);
}

std::vector<Token> Tokenizer::encode(const MarkedText &text, AddSpecial add) const {
  checkText(text.text);
  std::string marks(text.text.size(), '\0');
  for (const auto &[begin, end] : text.quoted) {
    if (begin > end || end > marks.size())
      fail("the quoted range {} to {} is not within a text of {} bytes", begin, end, marks.size());
    std::fill(marks.begin() + begin, marks.begin() + end, '\1');
  }
  return state_->encode({.text = text.text, .marks = marks, .first = true}, add);
}

std::optional<Token> Tokenizer::find(std::string_view spelling) const {
  const Token token = state_->vocabulary.find(spelling);
  return token == kNoToken ? std::nullopt : std::optional(token);
}

std::string_view Tokenizer::spelling(Token token) const {
  return state_->vocabulary.contains(token) ? state_->vocabulary.spelling(token) : "";
}

std::string_view Tokenizer::bytes(Token token) const {
  return state_->vocabulary.contains(token) ? state_->vocabulary.decoded(token) : "";
}

bool Tokenizer::isSpecial(Token token) const {
  return state_->vocabulary.contains(token) && state_->vocabulary.has(token, kSpecial);
}

int Tokenizer::leadingSpaces() const { return state_->root.leading_spaces(); }

} // namespace rlx
