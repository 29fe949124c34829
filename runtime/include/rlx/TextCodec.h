#pragma once

#include "rlx/ChatRefused.h"
#include "rlx/Plan.h"

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rlx {

/// Named blobs that a plan carries beside its code and weights.
using Assets = std::map<std::string, std::string, std::less<>>;

/// A model's tokenizer and chat template, without its weights. Copies share them, and any thread
/// may use them. If the checkpoint had no tokenizer or no template, what needs it throws.
///
/// A chat request is JSON text, of which only "messages" is required:
///
///     {"messages": [...], "tools": [...], "chat_template_kwargs": {...}}
///
/// Errors in a request call it by `name`. A template that refuses it throws ChatRefused.
class TextCodec {
public:
  /// Reads a plan without loading its code, so it works for any target.
  static TextCodec read(const std::filesystem::path &plan);
  /// From what the compiler read out of a checkpoint. Errors call the model by `name`.
  TextCodec(Assets assets, std::string name);

  /// Markers in `text` become control tokens, and special tokens such as BOS are added as the
  /// tokenizer says. The ids are those of the `tokenizers` library.
  std::vector<Token> encode(std::string_view text) const;
  /// Valid UTF-8, without control tokens or ids that have no token.
  std::string decode(std::span<const Token> tokens) const;

  bool hasChatTemplate() const;
  /// Whether the template heeds the variable enable_thinking.
  bool hasThinkingSwitch() const;
  /// Exactly the template's text, with the prompt for the model's reply.
  std::string renderChat(std::string_view request, std::string_view name = "the request") const;
  /// That text as tokens, with one BOS if the model wants one. Quoted markers stay text.
  std::vector<Token> encodeChat(std::string_view request,
                                std::string_view name = "the request") const;

private:
  friend class Chat;
  friend class Generator;
  friend class Model;
  friend class Reply;
  struct State;
  explicit TextCodec(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

} // namespace rlx
