#include "rlx/rlx.h"
#include "rlx/rlx_c.h"
#include "runtime/support/Fail.h"

#include <climits>
#include <cmath>

// NOLINTBEGIN(readability-identifier-naming): these are C's names.
struct rlx_model {
  rlx::Model model;
  std::string name;
};
struct rlx_medium : rlx::Medium {};
struct rlx_options : rlx::GenerateOptions {};
struct rlx_chat : rlx::Chat {};
struct rlx_session : rlx::Session {};
// NOLINTEND(readability-identifier-naming)

namespace {

class InvalidArgument : public rlx::Error {
public:
  using Error::Error;
};

/// What C sees of a result points into the rest.
struct OwnedReply : rlx_reply {
  rlx::Generation generation;
  std::vector<rlx_tool_call> calls;
};
struct OwnedTensor : rlx_tensor {
  std::vector<float> numbers;
};

thread_local std::string lastError;

rlx_status report(rlx_status status, const char *message) noexcept {
  try {
    lastError = message;
  } catch (const std::bad_alloc &) {
    lastError.clear();
  }
  return status;
}

rlx_status guard(const auto &work) noexcept {
  try {
    work();
    return RLX_OK;
  } catch (const InvalidArgument &error) {
    return report(RLX_INVALID_ARGUMENT, error.what());
  } catch (const rlx::ChatRefused &error) {
    return report(RLX_CHAT_REFUSED, error.what());
  } catch (const std::bad_alloc &) {
    return report(RLX_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception &error) {
    return report(RLX_ERROR, error.what());
  } catch (...) {
    return report(RLX_ERROR, "a callback threw an exception");
  }
}

template <class T> T *given(T *pointer, const char *name) {
  if (!pointer)
    throw InvalidArgument(fmt::format("{} is NULL", name));
  return pointer;
}

template <class T> std::span<T> givenArray(T *first, size_t count, const char *name) {
  return {count == 0 ? first : given(first, name), count};
}

std::span<const std::byte> givenBytes(const void *bytes, size_t size) {
  return givenArray(static_cast<const std::byte *>(bytes), size, "bytes");
}

template <class T> rlx_status produce(T **result, const auto &make) noexcept {
  return guard([&] {
    *given(result, "the place for the result") = nullptr;
    *result = make();
  });
}

rlx::MediaKind kindOf(rlx_media_kind kind) {
  switch (kind) {
  case RLX_IMAGE:
    return rlx::MediaKind::Image;
  case RLX_AUDIO:
    return rlx::MediaKind::Audio;
  case RLX_VIDEO:
    return rlx::MediaKind::Video;
  }
  throw InvalidArgument("kind must be RLX_IMAGE, RLX_AUDIO or RLX_VIDEO");
}

rlx_finish_reason reasonOf(rlx::FinishReason reason) {
  switch (reason) {
  case rlx::FinishReason::Stop:
    break;
  case rlx::FinishReason::Length:
    return RLX_FINISH_LENGTH;
  case rlx::FinishReason::Cancelled:
    return RLX_FINISH_CANCELLED;
  case rlx::FinishReason::ToolCalls:
    return RLX_FINISH_TOOL_CALLS;
  }
  return RLX_FINISH_STOP;
}

int countOf(std::string_view name, double value) {
  if (!(value >= 0 && value <= INT_MAX) || value != std::floor(value))
    throw InvalidArgument(
        fmt::format("{} is {}, but must be a whole number from 0 to {}", name, value, INT_MAX));
  return static_cast<int>(value);
}

float &realOption(rlx::SamplingOptions &sampling, std::string_view name) {
  const std::pair<std::string_view, float &> options[] = {
      {"temperature", sampling.temperature},
      {"top_p", sampling.topP},
      {"min_p", sampling.minP},
      {"repetition_penalty", sampling.repetitionPenalty},
      {"presence_penalty", sampling.presencePenalty},
      {"frequency_penalty", sampling.frequencyPenalty}};
  for (const auto &[known, option] : options)
    if (known == name)
      return option;
  throw InvalidArgument(fmt::format("no option named {} takes a number", name));
}

/// An rlx_prompt in the terms of the C++ API.
struct Request {
  explicit Request(const rlx_prompt *prompt)
      : text(given(given(prompt, "prompt")->text, "the prompt's text")) {
    for (const rlx_medium *medium : givenArray(prompt->media, prompt->media_count, "media"))
      media.push_back(*given<const rlx::Medium>(medium, "a medium"));
    if (prompt->options)
      options = *prompt->options;
    if (prompt->on_text)
      onText = [prompt](std::string_view piece) {
        return prompt->on_text(std::string(piece).c_str(), piece.size(), prompt->user) == 0;
      };
  }

  std::string_view text;
  std::vector<rlx::Medium> media;
  rlx::GenerateOptions options;
  rlx::TextCallback onText;
};

rlx_reply *newReply(rlx::Generation generation) {
  auto reply = std::make_unique<OwnedReply>();
  const rlx::Generation &kept = reply->generation = std::move(generation);
  for (const rlx::ToolCall &call : kept.toolCalls)
    reply->calls.push_back({call.name.c_str(), call.arguments.c_str()});
  static_cast<rlx_reply &>(*reply) = {.text = kept.text.c_str(),
                                      .text_size = kept.text.size(),
                                      .thinking = kept.thinking.c_str(),
                                      .tool_calls = reply->calls.data(),
                                      .tool_call_count = reply->calls.size(),
                                      .tokens = kept.tokens.data(),
                                      .token_count = kept.tokens.size(),
                                      .prompt_tokens = kept.promptTokens,
                                      .cached_tokens = kept.cachedTokens,
                                      .finish_reason = reasonOf(kept.finishReason)};
  return reply.release();
}

rlx_tensor *newTensor(rlx::Features features) {
  // Moving a vector does not move its numbers.
  return new OwnedTensor{{features.values.data(), features.rows(), features.width},
                         std::move(features.values)};
}

rlx::Encoder encoderOf(const rlx_model *model) {
  const rlx::Plan &plan = given(model, "model")->model.plan();
  return rlx::Encoder(plan, model->name);
}

} // namespace

const char *rlx_last_error() { return lastError.c_str(); }

const char *rlx_version() { return RLX_VERSION; }

rlx_status rlx_model_load(const char *path, int threads, rlx_model **model) {
  return produce(model, [&] {
    return new rlx_model{rlx::Model::load(given(path, "path"), {.threads = threads}), path};
  });
}

void rlx_model_free(rlx_model *model) { delete model; }

rlx_status rlx_medium_load(const rlx_model *model, rlx_media_kind kind, const char *path,
                           rlx_medium **medium) {
  return produce(medium, [&] {
    return new rlx_medium{
        given(model, "model")->model.prepareFile(kindOf(kind), given(path, "path"))};
  });
}

rlx_status rlx_medium_decode(const rlx_model *model, rlx_media_kind kind, const void *bytes,
                             size_t size, rlx_medium **medium) {
  return produce(medium, [&] {
    const rlx::Model &loaded = given(model, "model")->model;
    if (kindOf(kind) == rlx::MediaKind::Video)
      throw InvalidArgument("a video is read only from a file. Use rlx_medium_load.");
    const std::span file = givenBytes(bytes, size);
    return new rlx_medium{kind == RLX_IMAGE
                              ? loaded.prepare(rlx::Image::decode(file))
                              : loaded.prepare(rlx::Audio::decode(file, "the sound"))};
  });
}

void rlx_medium_free(rlx_medium *medium) { delete medium; }

rlx_status rlx_options_new(const rlx_model *model, rlx_options **options) {
  return produce(options, [&] {
    return new rlx_options{{.sampling = given(model, "model")->model.samplingDefaults()}};
  });
}

rlx_status rlx_options_set_number(rlx_options *options, const char *name, double value) {
  return guard([&] {
    rlx::SamplingOptions sampling = *given(options, "options")->sampling;
    const std::string_view key = given(name, "name");
    if (key == "max_tokens")
      options->maxTokens = countOf(key, value);
    else if (key == "top_k")
      sampling.topK = countOf(key, value);
    else
      realOption(sampling, key) = static_cast<float>(value);
    try {
      sampling.validate();
    } catch (const rlx::Error &error) {
      throw InvalidArgument(error.what());
    }
    options->sampling = std::move(sampling);
  });
}

rlx_status rlx_options_set_text(rlx_options *options, const char *name, const char *value) {
  return guard([&] {
    given(options, "options");
    const std::string_view key = given(name, "name");
    const std::string text = given(value, "value");
    if (key == "stop")
      options->stopStrings.push_back(text);
    else if (key == "json_schema")
      options->jsonSchema = text;
    else if (key == "tools")
      options->tools.offered = text;
    else
      throw InvalidArgument(fmt::format("no option named {} takes text", key));
  });
}

rlx_status rlx_options_set_seed(rlx_options *options, uint64_t seed) {
  return guard([&] { given(options, "options")->sampling->seed = seed; });
}

void rlx_options_free(rlx_options *options) { delete options; }

void rlx_reply_free(rlx_reply *reply) { delete static_cast<OwnedReply *>(reply); }

rlx_status rlx_chat_new(const rlx_model *model, const char *system, rlx_chat **chat) {
  return produce(chat, [&] {
    std::vector<rlx::Message> history;
    if (system)
      history.push_back({"system", system});
    return new rlx_chat{rlx::Chat(given(model, "model")->model, std::move(history))};
  });
}

rlx_status rlx_chat_send(rlx_chat *chat, const rlx_prompt *prompt, rlx_reply **reply) {
  return produce(reply, [&] {
    const auto [text, media, options, onText] = Request(prompt);
    return newReply(given(chat, "chat")->send(media, text, onText, options));
  });
}

void rlx_chat_free(rlx_chat *chat) { delete chat; }

rlx_status rlx_session_new(const rlx_model *model, rlx_session **session) {
  return produce(session,
                 [&] { return new rlx_session{rlx::Session(given(model, "model")->model)}; });
}

rlx_status rlx_session_generate(rlx_session *session, const rlx_prompt *prompt, rlx_reply **reply) {
  return produce(reply, [&] {
    const auto [text, media, options, onText] = Request(prompt);
    const rlx::Prompt raw = given(session, "session")->model().rawPrompt(text, media);
    return newReply(session->generate(raw, onText, options));
  });
}

rlx_status rlx_session_chat(rlx_session *session, const rlx_prompt *prompt, rlx_reply **reply) {
  return produce(reply, [&] {
    const auto [text, media, options, onText] = Request(prompt);
    const rlx::Prompt chat = given(session, "session")->model().chatPrompt(text, media);
    return newReply(session->generate(chat, onText, options));
  });
}

void rlx_session_free(rlx_session *session) { delete session; }

void rlx_tensor_free(rlx_tensor *tensor) { delete static_cast<OwnedTensor *>(tensor); }

rlx_status rlx_model_logits(const rlx_model *model, const int32_t *tokens, size_t count,
                            size_t rows, rlx_tensor **logits) {
  return produce(logits, [&] {
    const rlx::Plan &plan = given(model, "model")->model.plan();
    if (rows == 0 || rows > count)
      throw InvalidArgument(
          fmt::format("rows is {}, but must be from 1 to count, {}", rows, count));
    const size_t width = plan.info().vocabularySize;
    rlx::Features result{width, std::vector<float>(rows * width)};
    rlx::Sequence(plan).append(givenArray(tokens, count, "tokens"), result.values);
    return newTensor(std::move(result));
  });
}

rlx_status rlx_model_encode_file(const rlx_model *model, const char *path, rlx_tensor **features) {
  return produce(features, [&] {
    const std::filesystem::path file = given(path, "path");
    rlx::Features result;
    encoderOf(model).encodeFiles({&file, 1},
                                 [&](size_t, const rlx::Features &made) { result = made; });
    return newTensor(std::move(result));
  });
}

rlx_status rlx_model_encode_bytes(const rlx_model *model, const void *bytes, size_t size,
                                  rlx_tensor **features) {
  return produce(features, [&] {
    const rlx::Encoder encoder = encoderOf(model);
    const std::span file = givenBytes(bytes, size);
    return newTensor(encoder.kind() == rlx::MediaKind::Image
                         ? encoder.encode(rlx::Image::decode(file))
                         : encoder.encode(rlx::Audio::decode(file, "the sound")));
  });
}

rlx_status rlx_model_run(const rlx_model *model, const rlx_input *inputs, size_t count,
                         rlx_tensor **output) {
  return produce(output, [&] {
    const rlx::Plan &plan = given(model, "model")->model.plan();
    const rlx::Network network(plan, model->name);
    rlx::Network::Inputs named;
    for (const rlx_input &input : givenArray(inputs, count, "inputs")) {
      const char *name = given(input.name, "an input's name");
      if (!named.emplace(name, givenArray(input.values, input.count, name)).second)
        throw InvalidArgument(fmt::format("the input {} is given twice", name));
    }
    return newTensor({static_cast<size_t>(network.info().output.width), network.run(named)});
  });
}
