#include "compiler/import/tokenizer/TokenizerJson.h"

#include "compiler/import/tokenizer/Regex.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"
#include "runtime/text/Tables.h"

#include <algorithm>
#include <map>

namespace rlxc {
namespace {

using rlx::fail;
using rlx::Json;
using rlx::TextStep;
using Kind = TextStep::Kind;
using Delimiter = TextStep::Delimiter;
template <class T> using Names = std::map<std::string_view, T>;

/// A key that is absent reads as null.
const Json &field(const Json &object, const char *key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

template <class T> T valueOr(const Json &object, const char *key, T fallback) {
  const Json &value = field(object, key);
  return value.is_null() ? std::move(fallback) : value.get<T>();
}

const std::string &text(const Json &object, const char *key) {
  return object.at(key).get_ref<const std::string &>();
}

const Json::array_t &list(const Json &object, const char *key) {
  return object.at(key).get_ref<const Json::array_t &>();
}

rlx::Token readId(const Json &id) {
  if (!id.is_number_unsigned() || id.get<uint64_t>() >= rlx::kMaxTokens)
    fail("the id {:.40} is not a whole number below {}", id.dump(), rlx::kMaxTokens);
  return id.get<rlx::Token>();
}

[[noreturn]] void refuseType(const std::string &type) {
  fail("the type '{}' is not supported", type);
}

/// Calls `visit` with each part of a stage that may be null, one part, or nested Sequences.
template <class Visit> void forEachPart(const Json &stage, const char *children, Visit &&visit) {
  if (stage.is_null())
    return;
  if (text(stage, "type") != "Sequence")
    return visit(text(stage, "type"), stage);
  for (const Json &child : list(stage, children))
    forEachPart(child, children, visit);
}

TextStep patternStep(Kind kind, const Json &part) {
  const Json &pattern = part.at("pattern");
  if (pattern.contains("Regex"))
    return regexStep(kind, text(pattern, "Regex"));
  if (text(pattern, "String").empty())
    fail("an empty pattern is not supported");
  return {.kind = kind, .pattern = text(pattern, "String")};
}

std::string prependScheme(const Json &metaspace) {
  if (!valueOr(metaspace, "add_prefix_space", true))
    return "never";
  auto scheme = valueOr<std::string>(metaspace, "prepend_scheme", "always");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    fail("the prepend_scheme '{}' is not supported", scheme);
  return scheme;
}

std::pair<std::string, std::string> readMerge(const Json &merge) {
  if (merge.is_array() && merge.size() == 2)
    return {merge[0].get<std::string>(), merge[1].get<std::string>()};
  const auto &line = merge.get_ref<const std::string &>();
  if (std::ranges::count(line, ' ') != 1)
    fail("the merge '{}' is not two tokens and a space", line);
  const size_t space = line.find(' ');
  return {line.substr(0, space), line.substr(space + 1)};
}

void readModel(const Json &root, TokenizerSpec &spec) {
  const Json &model = root.at("model");
  if (const auto type = valueOr<std::string>(model, "type", "BPE"); type != "BPE")
    fail("the type '{}' is not supported, only BPE", type);
  if (valueOr(model, "dropout", 0.0) != 0)
    fail("dropout is not supported. Set it to null.");
  for (const char *key : {"continuing_subword_prefix", "end_of_word_suffix"})
    if (!valueOr<std::string>(model, key, "").empty())
      fail("{} is not supported", key);

  for (const auto &[spelling, value] : model.at("vocab").get_ref<const Json::object_t &>()) {
    const size_t id = readId(value);
    spec.vocabulary.resize(std::max(spec.vocabulary.size(), id + 1));
    if (!spec.vocabulary[id].empty())
      fail("'{}' and '{}' have the same id, {}", spec.vocabulary[id], spelling, id);
    spec.vocabulary[id] = spelling;
  }
  for (const Json &merge : list(model, "merges"))
    if (!(merge.is_string() && merge.get_ref<const std::string &>().starts_with("#version")))
      spec.merges.push_back(readMerge(merge));
  if (!field(model, "unk_token").is_null())
    spec.unknown = text(model, "unk_token");
  spec.fuseUnknown = valueOr(model, "fuse_unk", false);
  spec.byteFallback = valueOr(model, "byte_fallback", false);
  spec.ignoreMerges = valueOr(model, "ignore_merges", false);
}

/// Like `tokenizers`, this ignores the ids in the file: a token has the vocabulary's id, or else
/// the next one free. Of two entries for one text, the later one's flags hold.
void readAddedTokens(const Json &root, TokenizerSpec &spec) {
  if (field(root, "added_tokens").is_null())
    return;
  const Json &vocabulary = root.at("model").at("vocab");
  auto nextId = static_cast<rlx::Token>(vocabulary.size());
  Names<size_t> places;
  for (const Json &entry : list(root, "added_tokens")) {
    const std::string &content = text(entry, "content");
    if (content.empty())
      continue;
    const auto [place, isNew] = places.emplace(content, spec.added.size());
    if (isNew) {
      const auto known = vocabulary.find(content);
      spec.added.push_back({content, known == vocabulary.end() ? nextId++ : readId(*known)});
    }
    TokenizerSpec::AddedToken &token = spec.added[place->second];
    token.special |= valueOr(entry, "special", false);
    token.normalized = valueOr(entry, "normalized", !token.special);
    token.singleWord = valueOr(entry, "single_word", false);
    token.lstrip = valueOr(entry, "lstrip", false);
    token.rstrip = valueOr(entry, "rstrip", false);
  }
}

void readNormalizer(const Json &root, TokenizerSpec &spec) {
  static const Names<Kind> kPlain = {{"NFC", Kind::Nfc},
                                     {"NFD", Kind::Nfd},
                                     {"NFKC", Kind::Nfkc},
                                     {"NFKD", Kind::Nfkd},
                                     {"Lowercase", Kind::Lowercase}};
  std::vector<TextStep> &steps = spec.normalizer;
  forEachPart(field(root, "normalizer"), "normalizers", [&](const auto &type, const Json &part) {
    if (kPlain.contains(type)) {
      steps.push_back({.kind = kPlain.at(type)});
    } else if (type == "Prepend") {
      steps.push_back({.kind = Kind::Prepend, .text = text(part, "prepend")});
    } else if (type == "Replace") {
      steps.push_back(patternStep(Kind::Replace, part));
      steps.back().text = text(part, "content");
    } else if (type == "Strip") {
      if (valueOr(part, "strip_left", false))
        steps.push_back(regexStep(Kind::Replace, R"(\A\s+)"));
      if (valueOr(part, "strip_right", false))
        steps.push_back(regexStep(Kind::Replace, R"((?<!\s)\s++\z)"));
    } else {
      refuseType(type);
    }
  });
}

TextStep readSplit(const Json &part) {
  static const Names<Delimiter> kBehaviors = {{"Isolated", Delimiter::Isolated},
                                              {"Removed", Delimiter::Removed},
                                              {"MergedWithPrevious", Delimiter::MergedWithPrevious},
                                              {"MergedWithNext", Delimiter::MergedWithNext},
                                              {"Contiguous", Delimiter::Contiguous}};
  const std::string &behavior = text(part, "behavior");
  if (!kBehaviors.contains(behavior))
    fail("the behavior '{}' is not supported", behavior);
  TextStep step = patternStep(Kind::Split, part);
  step.delimiter = kBehaviors.at(behavior);
  step.invert = valueOr(part, "invert", false);
  return step;
}

void readMetaspace(const Json &part, TokenizerSpec &spec) {
  std::vector<TextStep> &steps = spec.preTokenizer;
  const std::string &space = text(part, "replacement");
  const std::string scheme = prependScheme(part);
  // `tokenizers` decides what is first by the offsets that edits leave, and these are not kept.
  const auto movesStart = [](const TextStep &step) {
    return step.kind != Kind::Nfc && step.kind != Kind::Split;
  };
  if (scheme == "first" &&
      (std::ranges::any_of(spec.normalizer, movesStart) || std::ranges::any_of(steps, movesStart)))
    fail("Metaspace's prepend_scheme 'first' is not supported after a step that edits the text");

  steps.push_back({.kind = Kind::Replace, .pattern = " ", .text = space});
  if (scheme != "never")
    steps.push_back(
        {.kind = scheme == "first" ? Kind::EnsureFirstPrefix : Kind::EnsurePrefix, .text = space});
  if (valueOr(part, "split", true))
    steps.push_back(
        {.kind = Kind::Split, .pattern = space, .delimiter = Delimiter::MergedWithNext});
}

void readPreTokenizer(const Json &root, TokenizerSpec &spec) {
  std::vector<TextStep> &steps = spec.preTokenizer;
  const Json &stage = field(root, "pre_tokenizer");
  forEachPart(stage, "pretokenizers", [&](const auto &type, const Json &part) {
    if (spec.byteLevel)
      fail("{} after ByteLevel is not supported", type);
    if (type == "Split") {
      steps.push_back(readSplit(part));
    } else if (type == "Digits") {
      const bool individual = valueOr(part, "individual_digits", false);
      steps.push_back(regexStep(Kind::Split, individual ? R"(\p{N})" : R"(\p{N}+)"));
    } else if (type == "Metaspace") {
      readMetaspace(part, spec);
    } else if (type == "ByteLevel") {
      spec.byteLevel = true;
      if (valueOr(part, "add_prefix_space", true))
        steps.push_back({.kind = Kind::EnsurePrefix, .text = " "});
      if (valueOr(part, "use_regex", true))
        steps.push_back(regexStep(Kind::Split, kByteLevelWords));
    } else {
      refuseType(type);
    }
  });
}

void readPostProcessor(const Json &root, TokenizerSpec &spec) {
  int texts = 0;
  forEachPart(field(root, "post_processor"), "processors", [&](const auto &type, const Json &part) {
    if (type == "ByteLevel") // it changes only offsets
      return;
    if (type != "TemplateProcessing")
      refuseType(type);
    if (texts > 0)
      fail("a second TemplateProcessing is not supported");
    for (const Json &item : list(part, "single")) {
      if (item.contains("Sequence")) {
        ++texts;
        continue;
      }
      const Json &special = part.at("special_tokens").at(text(item.at("SpecialToken"), "id"));
      for (const Json &id : list(special, "ids"))
        (texts == 0 ? spec.prefix : spec.suffix).push_back(readId(id));
    }
    if (texts != 1)
      fail("the template 'single' must hold the text once, not {} times", texts);
  });
}

void readDecoder(const Json &root, TokenizerSpec &spec) {
  TokenizerSpec::Decoder &decoder = spec.decoder;
  const Json &stage = field(root, "decoder");
  decoder.spaced = stage.is_null();
  decoder.leadingSpaces = decoder.spaced;
  // Each token's bytes are worked out alone, so nothing may edit them once tokens have been joined.
  bool fused = false;
  forEachPart(stage, "decoders", [&](const auto &type, const Json &part) {
    if (type == "Fuse") {
      fused = true;
    } else if (type == "Strip") {
      if (!fused || text(part, "content") != " " || valueOr(part, "stop", 0) != 0)
        fail("Strip is supported only for spaces at the start, and after Fuse");
      decoder.leadingSpaces += valueOr<uint16_t>(part, "start", 0);
    } else if (fused || decoder.byteFallback) {
      fail("{} after Fuse, ByteFallback or ByteLevel is not supported", type);
    } else if (type == "Replace") {
      const TextStep step = patternStep(Kind::Replace, part);
      if (step.regex)
        fail("Replace with a regular expression is not supported");
      decoder.replacements.emplace_back(step.pattern, text(part, "content"));
    } else if (type == "Metaspace") {
      decoder.replacements.emplace_back(text(part, "replacement"), " ");
      decoder.leadingSpaces += prependScheme(part) != "never";
    } else if (type == "ByteFallback") {
      decoder.byteFallback = true;
    } else if (type == "ByteLevel") {
      decoder.byteLevel = true;
      fused = true;
    } else {
      refuseType(type);
    }
  });
}

} // namespace

TokenizerSpec readTokenizerJson(const std::filesystem::path &path) {
  const Json root = rlx::readJsonObject(path);
  TokenizerSpec spec{.source = path.string()};
  const auto section = [&](const char *name, void (*read)(const Json &, TokenizerSpec &)) {
    try {
      read(root, spec);
    } catch (const rlx::Error &error) {
      fail("{}: in \"{}\", {}", spec.source, name, error.what());
    } catch (const Json::exception &error) {
      const std::string_view message = error.what(); // "[json.exception.kind.id] reason"
      fail("{}: \"{}\" is malformed: {}", spec.source, name, message.substr(message.find(' ') + 1));
    }
  };
  // "truncation" and "padding" are left over from training, and transformers overrides them too.
  section("model", readModel);
  section("added_tokens", readAddedTokens);
  section("normalizer", readNormalizer);
  section("pre_tokenizer", readPreTokenizer);
  section("post_processor", readPostProcessor);
  section("decoder", readDecoder);
  return spec;
}

} // namespace rlxc
