#include "compiler/import/gguf/GgufFile.h"
#include "compiler/import/text/TextDescription.h"
#include "compiler/import/tokenizer/Regex.h"
#include "runtime/support/Fail.h"
#include "runtime/text/Tables.h"
#include "runtime/text/Utf8.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace rlxc {
namespace {

using Kind = rlx::TextStep::Kind;
using Strings = std::vector<std::string_view>;

/// The values of tokenizer.ggml.token_type.
enum TokenType : int64_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

/// How SentencePiece spells a space.
constexpr const char *kSpace = "▁";
/// Finding a token's merges takes time that grows with the square of its length.
constexpr size_t kMaxPieceBytes = 512;

constexpr std::string_view kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// A file has room for one EOS, where generation_config.json lists all of these that a model has.
constexpr std::string_view kEndings[] = {"<eos>",      "<end_of_turn>", "<|end_of_text|>",
                                         "<|eot_id|>", "<|eom_id|>",    "<|endoftext|>",
                                         "<|im_end|>", "<turn|>",       "<|tool_response>"};

/// Special tokens that files give another type: older converters missed the first, and Gemma 4's
/// are user-defined only so that llama.cpp prints them.
constexpr std::string_view kMarkers[] = {"<start_of_turn>", "<|channel>",   "<channel|>",
                                         "<|tool_call>",    "<tool_call|>", "<tool_response|>",
                                         "<|\"|>"};

std::string key(std::string_view name) { return fmt::format("tokenizer.ggml.{}", name); }

std::string withMarkedSpaces(std::string_view text) {
  std::string marked;
  for (const char &c : text)
    marked += c == ' ' ? std::string_view(kSpace) : std::string_view(&c, 1);
  return marked;
}

/// Rebuilds what the model's tokenizer.json says from a file's lists of tokens.
class TokenizerReader {
public:
  explicit TokenizerReader(const GgufMetadata &metadata)
      : metadata_(metadata), tokens_(metadata.require<Strings>(key("tokens"))),
        types_(perToken<int64_t>("token_type", Normal)), spec_{.source = metadata.file()} {}

  void read(TextDescription &out) {
    const auto model = metadata_.require<std::string_view>(key("model"));
    if (model != "llama" && model != "gemma4" && model != "gpt2")
      metadata_.reject(key("model"), "the supported values are llama, gemma4, gpt2");
    if (flag("remove_extra_whitespaces", false))
      metadata_.reject(key("remove_extra_whitespaces"), "that is not supported");
    if (!metadata_.find<std::vector<int64_t>>(key("precompiled_charsmap"))
             .value_or(std::vector<int64_t>())
             .empty())
      metadata_.reject(key("precompiled_charsmap"), "that is not supported");

    readSpecialTokens(model == "llama", out.settings);
    if (model == "gpt2")
      readByteLevel();
    else
      readSentencePiece(model == "gemma4");
    if (model == "llama")
      findMerges();
    else
      readMerges();
    // The first files of Gemma 4 wrongly say that it needs none.
    if (bos_ && (model == "gemma4" || flag("add_bos_token", addsBos_)))
      spec_.prefix = {*bos_};
    if (eos_ && flag("add_eos_token", false))
      spec_.suffix = {*eos_};
    out.tokenizer = std::move(spec_);
  }

private:
  bool flag(std::string_view name, bool fallback) const {
    return metadata_.find<bool>(key(name)).value_or(fallback);
  }

  template <class T> std::vector<T> perToken(std::string_view name, T fallback) const {
    std::vector<T> values = metadata_.find<std::vector<T>>(key(name)).value_or(
        std::vector<T>(tokens_.size(), fallback));
    if (values.size() != tokens_.size())
      metadata_.reject(key(name), fmt::format("there are {} tokens", tokens_.size()));
    return values;
  }

  /// -1, signed or not, stands for none.
  std::optional<rlx::Token> findId(std::string_view name, int64_t fallback = -1) const {
    const std::string idKey = key(fmt::format("{}_token_id", name));
    const int64_t id = metadata_.find<int64_t>(idKey).value_or(fallback);
    if (id == -1 || id == UINT32_MAX)
      return std::nullopt;
    if (id < 0 || id >= std::ssize(tokens_))
      metadata_.reject(idKey, fmt::format("there are {} tokens", tokens_.size()));
    return id;
  }

  /// It also puts the types of markers right.
  void readSpecialTokens(bool sentencePiece, rlx::TextSettings &settings) {
    bos_ = findId("bos", sentencePiece ? 1 : -1);
    eos_ = findId("eos", sentencePiece ? 2 : -1);
    for (const auto &id : {eos_, findId("eot"), findId("eom")})
      if (id)
        settings.stopTokens.insert(*id);
    for (rlx::Token id = 0; id < std::ssize(tokens_); ++id) {
      const bool ends = std::ranges::count(kEndings, tokens_[id]) != 0;
      if (ends)
        settings.stopTokens.insert(id);
      if (ends || id == bos_ || id == eos_ || std::ranges::count(kMarkers, tokens_[id]) != 0)
        types_[id] = Control;
      if (types_[id] < Normal || types_[id] > Byte)
        rlx::fail("{}: token {} has the unknown type {}", metadata_.file(), id, types_[id]);
      if (types_[id] == Unknown)
        spec_.unknown = tokens_[id];
    }

    const auto unknown = findId("unknown");
    if (unknown)
      spec_.unknown = tokens_[*unknown];
    for (const auto &[name, id] : {std::pair("bos_token", bos_),
                                   {"eos_token", eos_},
                                   {"unk_token", unknown},
                                   {"pad_token", findId("padding")}})
      if (id)
        settings.chatTemplate.specialTokens[name] = tokens_[*id];
  }

  /// Unused ids only pad the list to the embedding's size, and have no text.
  void addToken(rlx::Token id, std::string text, bool normalized = false) {
    const int64_t type = types_[id];
    if (!text.empty() && (type == Unknown || type == Control || type == UserDefined))
      spec_.added.push_back(
          {.text = text, .id = id, .special = type != UserDefined, .normalized = normalized});
    spec_.vocabulary.push_back(type == Unused ? "" : std::move(text));
  }

  void readSentencePiece(bool gemma4) {
    // No Gemma has the prefix, though the oldest files do not say so.
    const bool prefixed = !gemma4 && flag("add_space_prefix",
                                          !metadata_.find<std::string_view>("general.architecture")
                                               .value_or("")
                                               .starts_with("gemma"));
    if (prefixed)
      spec_.normalizer.push_back({.kind = Kind::Prepend, .text = kSpace});
    spec_.normalizer.push_back({.kind = Kind::Replace, .pattern = " ", .text = kSpace});
    spec_.decoder = {
        .replacements = {{kSpace, " "}}, .byteFallback = true, .leadingSpaces = prefixed};
    spec_.byteFallback = spec_.fuseUnknown = addsBos_ = true;

    // Gemma's runs of spaces are tokens that SentencePiece looks for once it has marked spaces.
    // Files spell them either way.
    for (rlx::Token id = 0; id < std::ssize(tokens_); ++id) {
      const bool marked = types_[id] == UserDefined && !prefixed;
      const std::string text = marked ? withMarkedSpaces(tokens_[id]) : std::string(tokens_[id]);
      addToken(id, text, marked && text.find(kSpace) != std::string::npos);
    }
  }

  /// SentencePiece joins whichever neighbours make the token with the best score, and among equals
  /// the leftmost, which has the longest left part. So each way to split a token is a merge.
  void findMerges() {
    std::vector<double> scores = perToken<double>("scores", 0);
    std::unordered_set<std::string_view> pieces(tokens_.size());
    std::vector<rlx::Token> ids;
    for (rlx::Token id = 0; id < std::ssize(tokens_); ++id) {
      if (types_[id] != Normal)
        continue;
      if (tokens_[id].size() > kMaxPieceBytes)
        rlx::fail("{}: token {} is over the limit of {} bytes", metadata_.file(), id,
                  kMaxPieceBytes);
      pieces.insert(tokens_[id]);
      ids.push_back(id);
    }
    // A file made from tokenizer.json has one score for all, and its ids are in order of merging.
    if (std::ranges::all_of(ids, [&](rlx::Token id) { return scores[id] == scores[ids[0]]; }))
      for (const rlx::Token id : ids)
        scores[id] = -id;

    // Each is the score, the sizes of the two parts, and the token's id negated.
    std::vector<std::tuple<double, size_t, size_t, rlx::Token>> merges;
    for (const rlx::Token id : ids) {
      const std::string_view token = tokens_[id];
      for (size_t left = 1; left < token.size(); ++left)
        if ((token[left] & 0xc0) != 0x80 && pieces.contains(token.substr(0, left)) &&
            pieces.contains(token.substr(left)))
          merges.emplace_back(scores[id], left, token.size() - left, -id);
      if (merges.size() > rlx::kMaxMerges)
        rlx::fail("{} has more than the limit of {} merges", metadata_.file(), rlx::kMaxMerges);
    }
    std::ranges::sort(merges, std::greater());
    spec_.merges.reserve(merges.size());
    for (const auto &[score, left, right, negatedId] : merges)
      spec_.merges.emplace_back(tokens_[-negatedId].substr(0, left),
                                tokens_[-negatedId].substr(left));
  }

  void readByteLevel() {
    const auto pre = metadata_.find<std::string_view>(key("pre")).value_or("");
    const bool llama3 = pre == "llama-bpe" || pre == "llama3" || pre == "llama-v3";
    if (!llama3 && pre != "smollm" && pre != "gpt-2")
      metadata_.reject(key("pre"), "the supported values are llama-bpe, llama3, llama-v3, smollm, "
                                   "gpt-2. Use the model's Hugging Face folder.");
    if (pre == "smollm")
      spec_.preTokenizer.push_back(regexStep(Kind::Split, R"(\p{N})"));
    if (flag("add_space_prefix", false))
      spec_.preTokenizer.push_back({.kind = Kind::EnsurePrefix, .text = " "});
    spec_.preTokenizer.push_back(regexStep(Kind::Split, llama3 ? kLlama3Words : kByteLevelWords));
    spec_.ignoreMerges = addsBos_ = llama3;
    spec_.byteLevel = spec_.decoder.byteLevel = true;
    // SmolLM names one for its template, but drops the bytes that it has no token for.
    spec_.unknown.reset();

    for (rlx::Token id = 0; id < std::ssize(tokens_); ++id)
      addToken(id, std::string(tokens_[id]));
  }

  void readMerges() {
    for (const std::string_view merge : metadata_.require<Strings>(key("merges"))) {
      const size_t space = merge.find(' ');
      if (space == std::string_view::npos)
        rlx::fail("{}: the merge '{}' is not two tokens and a space", metadata_.file(), merge);
      spec_.merges.emplace_back(merge.substr(0, space), merge.substr(space + 1));
    }
  }

  const GgufMetadata &metadata_;
  const Strings tokens_;
  std::vector<int64_t> types_;
  std::optional<rlx::Token> bos_;
  std::optional<rlx::Token> eos_;
  /// What holds if the file does not say.
  bool addsBos_ = false;
  TokenizerSpec spec_;
};

std::string readTemplate(const GgufMetadata &metadata, std::string_view name) {
  const std::string_view source = metadata.find<std::string_view>(name).value_or("");
  if (const size_t at = rlx::findInvalidUtf8(source); at != std::string_view::npos)
    metadata.reject(name, fmt::format("it is not valid UTF-8 at byte {}", at));
  return std::string(source);
}

/// These are copies of generation_config.json's values, with its defaults. Only do_sample is not
/// kept, so a file that tunes sampling is taken to want it.
rlx::SamplingOptions readSampling(const GgufMetadata &metadata) {
  const auto find = [&](std::string_view name) {
    const std::string fullName = fmt::format("general.sampling.{}", name);
    const auto value = metadata.find<double>(fullName);
    if (value && std::abs(*value) >= 1e9)
      metadata.reject(fullName, "it must be a number below a billion");
    return value;
  };
  rlx::SamplingOptions options;
  options.temperature = find("temp").value_or(find("top_k") || find("top_p") || find("min_p"));
  options.topK = std::max(0, static_cast<int>(find("top_k").value_or(50)));
  options.topP = find("top_p").value_or(1);
  options.minP = find("min_p").value_or(0);
  options.repetitionPenalty = find("penalty_repeat").value_or(1);
  for (const int64_t id :
       metadata.find<std::vector<int64_t>>(key("suppress_tokens")).value_or(std::vector<int64_t>()))
    if (id >= 0 && id <= INT32_MAX)
      options.logitBias[id] = -INFINITY;
  try {
    options.validate();
  } catch (const rlx::Error &error) {
    rlx::fail("{}: in general.sampling, {}", metadata.file(), error.what());
  }
  return options;
}

} // namespace

TextDescription readGgufText(const std::filesystem::path &file) {
  const GgufMetadata metadata = GgufFile::open(file).metadata;
  TextDescription description;
  const auto model = metadata.find<std::string_view>(key("model")).value_or("none");
  if (model != "none" && model != "no_vocab")
    TokenizerReader(metadata).read(description);
  rlx::TextSettings &settings = description.settings;
  settings.chatTemplate.source = readTemplate(metadata, "tokenizer.chat_template");
  settings.chatTemplate.toolSource = readTemplate(metadata, "tokenizer.chat_template.tool_use");
  settings.sampling = readSampling(metadata);
  return description;
}

} // namespace rlxc
