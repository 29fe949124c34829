#pragma once

#include "rlx/Diffusion.h"
#include "rlx/Logprobs.h"
#include "rlx/Model.h"
#include "rlx/Tools.h"

#include <concepts>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace rlx {

/// Receives text as it is generated, in whole characters. It is called after every token, and
/// after steps that give none, so a piece may be empty. It returns nothing, or false to cancel.
class TextCallback {
public:
  TextCallback() = default;
  template <std::invocable<std::string_view> Function>
    requires(!std::same_as<Function, TextCallback>)
  TextCallback(Function function)
      : function_([function = std::move(function)](std::string_view piece) mutable -> bool {
          if constexpr (std::is_void_v<std::invoke_result_t<Function, std::string_view>>) {
            function(piece);
            return true;
          } else {
            return function(piece);
          }
        }) {}

  bool operator()(std::string_view piece) const { return !function_ || function_(piece); }

private:
  std::function<bool(std::string_view)> function_;
};

struct GenerateOptions {
  /// Unset goes on until the model stops or its context is full.
  std::optional<size_t> maxTokens;
  /// Unset takes Model::samplingDefaults().
  std::optional<SamplingOptions> sampling;
  /// The text ends before the first of these that appears in it.
  std::vector<std::string> stopStrings;
  /// Goes on past the tokens that end a text or a turn, as a benchmark must.
  bool ignoreStopTokens = false;
  /// Where the text repeats the prompt or itself, checks several tokens in one step. The tokens are
  /// the same either way.
  bool speculate = true;
  /// Receives the thinking of a chat's reply. For those tokens the text's pieces are empty.
  TextCallback onThinking;
  /// A JSON schema as text, under which the answer is valid unless it is cut short. Thinking is
  /// left free. `{"type": "object"}` asks for any object. A keyword that cannot be enforced throws.
  std::optional<std::string> jsonSchema;
  /// What a chat's reply may call. Calls are found only if this lists tools.
  ToolOptions tools;
  /// Receives calls as they are written. For those tokens the text's pieces are empty.
  std::function<void(const ToolCallPiece &)> onToolCall;
  /// Asks for each token's log-probability, and for those of so many likeliest tokens, from 0 to
  /// 100. A diffusion model gives none.
  std::optional<int> logprobs;
  /// Receives them for each token, before its text.
  std::function<void(const TokenLogprobs &)> onLogprobs;
  /// Only for a diffusion model, where unset takes the defaults.
  std::optional<DiffusionOptions> diffusion;
  /// Is called after each step of a diffusion model, once the text that it made final has streamed.
  std::function<void(const BlockState &)> onBlock;
};

enum class FinishReason {
  Stop,      ///< A stop token or a stop string.
  Length,    ///< `maxTokens`, or the end of the context.
  Cancelled, ///< The callback returned false.
  ToolCalls, ///< The model stopped, and waits for the results of its calls.
};

struct Generation {
  /// Valid UTF-8, and the sum of the streamed pieces. Empty if the model has no tokenizer.
  std::string text;
  /// What the model thought in a chat's reply. It is no part of the text.
  std::string thinking;
  /// The sum of the streamed pieces. They are no part of the text.
  std::vector<ToolCall> toolCalls;
  /// Every token that was sampled, a final stop token too.
  std::vector<Token> tokens;
  /// One for each of `tokens`, if they were asked for.
  std::vector<TokenLogprobs> logprobs;
  FinishReason finishReason = FinishReason::Stop;
  size_t promptTokens = 0;
  /// How many of the prompt's tokens were in the cache, and so not computed again.
  size_t cachedTokens = 0;
  /// How many pictures, frames and sounds went through a tower, and the time for that.
  size_t towerRuns = 0;
  double towerSeconds = 0;
  /// How many tokens speculation guessed, and how many of them were right and so took no step.
  size_t draftedTokens = 0;
  size_t acceptedTokens = 0;
  /// How many steps a diffusion model took after the prompt's whole blocks.
  size_t diffusionSteps = 0;
  /// The time for the prompt besides that of its towers, and the time after it. The prompt's logits
  /// give the first token, except in a diffusion model.
  double promptSeconds = 0;
  double decodeSeconds = 0;
};

namespace detail {

/// A sequence, and what its keys and values depend on besides its tokens.
struct Computed {
  Sequence sequence;
  /// Of its media, by position.
  std::map<size_t, std::string> mediaHashes;
  /// Of the blocks that a diffusion model's sequence was fed in.
  int blockLength = 0;
};

} // namespace detail

/// Continues prompts. Each call takes a whole prompt, and computes only what follows the part that
/// it shares with the last call's prompt and output, in tokens and in the content of media. One
/// thread at a time may use a session.
class Session {
public:
  explicit Session(Model model) : model_(std::move(model)), computed_{Sequence(model_.plan())} {}

  const Model &model() const { return model_; }

  /// Continues raw text, with no chat template. A BOS is added if the model wants one and the text
  /// does not start with it.
  Generation generate(std::string_view prompt, const TextCallback &onText = {},
                      const GenerateOptions &options = {});
  /// Continues exactly these tokens. An empty prompt, or one longer than the context, throws.
  Generation generate(std::span<const Token> prompt, const TextCallback &onText = {},
                      const GenerateOptions &options = {});
  /// The same with media, whose rows must be as many as their placeholders.
  Generation generate(const Prompt &prompt, const TextCallback &onText = {},
                      const GenerateOptions &options = {});

private:
  Model model_;
  detail::Computed computed_;
};

} // namespace rlx
