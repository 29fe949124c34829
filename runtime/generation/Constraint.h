#pragma once

#include "rlx/Session.h"
#include "runtime/generation/TextSettings.h"
#include "runtime/generation/ToolCalls.h"
#include "runtime/schema/Matcher.h"

namespace rlx {

/// The tokens that an answer can hold: text, and the markers of tool calls.
schema::TokenIndex indexTokens(const Tokenizer &tokenizer, const TextSettings &settings);

/// The answers that the options allow, or nothing if there is no need to hold the model to any.
/// A schema that cannot be enforced throws.
std::optional<schema::Grammar> answerGrammar(const GenerateOptions &options,
                                             const std::vector<Tool> &tools,
                                             const TextSettings &settings);

/// Holds a reply's answer to a grammar. Before the answer the model may think freely, once, but it
/// cannot stop until the answer is complete.
class Constraint {
public:
  /// `index` and `settings` must outlive it. `thinking` is null if the reply has none.
  Constraint(schema::Grammar grammar, const schema::TokenIndex &index, const TextSettings &settings,
             const ThinkingFilter *thinking);

  void apply(std::span<float> logits);
  /// Any token but a stop token. One that was not allowed throws.
  void add(Token token);

private:
  enum class Stage { MayThink, Thinking, Answer };

  schema::Matcher matcher_;
  const schema::TokenIndex &index_;
  const TextSettings &settings_;
  Stage stage_ = Stage::Answer;
  schema::Mask mask_;
};

} // namespace rlx
