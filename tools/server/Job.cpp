// Reads requests for text. A field is refused unless it is read here, or listed as harmless.

#include "tools/server/Job.h"

#include <fmt/core.h>

#include <charconv>

namespace rlxc::server {
namespace {

constexpr int kMaxTopLogprobs = 20;
constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;

template <class T, class Value> void update(T &target, const std::optional<Value> &value) {
  if (value)
    target = *value;
}

rlx::SamplingOptions readSampling(const rlx::Model &model, Field &request) {
  rlx::SamplingOptions sampling = model.samplingDefaults();
  auto read = [&](const char *key, float &target) {
    const Field field = request[key];
    update(target, field.number());
    try {
      sampling.validate();
    } catch (const rlx::Error &error) {
      field.refuse(fmt::format("is out of range: {}", error.what()));
    }
  };
  read("temperature", sampling.temperature);
  read("top_p", sampling.topP);
  read("min_p", sampling.minP);
  read("presence_penalty", sampling.presencePenalty);
  read("frequency_penalty", sampling.frequencyPenalty);
  read("repetition_penalty", sampling.repetitionPenalty);
  if (const std::optional<int64_t> count = request["top_k"].integer(-1))
    sampling.topK = std::max<int>(*count, 0); // Some clients say -1 for no limit.
  sampling.seed = request["seed"].integer(INT64_MIN, INT64_MAX);

  const int vocabulary = model.plan().info().vocabularySize;
  if (Field biases = request["logit_bias"])
    for (const auto &[key, bias] : biases.object().get_ref<const Json::object_t &>()) {
      rlx::Token token = -1;
      const char *end = key.data() + key.size();
      if (std::from_chars(key.data(), end, token).ptr != end || token < 0 || token >= vocabulary ||
          !bias.is_number())
        biases.refuse(fmt::format("must map token ids from 0 to {} to numbers", vocabulary - 1));
      sampling.logitBias[token] = bias.get<float>();
    }
  return sampling;
}

rlx::DiffusionOptions readDiffusion(Field &request) {
  rlx::DiffusionOptions options{.maskToken = request["mask_id"].integer(),
                                .editingThreshold = request["editing_threshold"].number()};
  update(options.blockLength, request["block_length"].integer(1));
  update(options.steps, request["steps"].integer(1));
  update(options.threshold, request["threshold"].number());
  update(options.maxPostSteps, request["max_post_steps"].integer(0, 1024));
  return options;
}

std::optional<std::string> readSchema(Field format) {
  if (!format)
    return std::nullopt;
  const std::string &type = format["type"].oneOf({"text", "json_object", "json_schema"});
  std::optional<std::string> schema;
  if (type == "json_object") {
    schema = R"({"type": "object"})";
  } else if (type == "json_schema") {
    Field wrapper = format["json_schema"];
    schema = toText(wrapper["schema"].object());
    wrapper.refuseOthers({"name", "description", "strict"});
  }
  format.refuseOthers();
  return schema;
}

/// The fields that both endpoints have.
Job readShared(const Service &service, Field &request) {
  Job job;
  job.choices = request["n"].integer(1, service.capacity()).value_or(1);
  job.streams = request["stream"].flag().value_or(false);
  Field streaming = request["stream_options"];
  job.streamsUsage = streaming["include_usage"].flag().value_or(false);
  streaming.refuseOthers({"include_obfuscation"});

  rlx::GenerateOptions &options = job.options;
  options.maxTokens = request["max_tokens"].integer();
  update(options.maxTokens, request["max_completion_tokens"].integer());
  options.sampling = readSampling(service.model, request);
  options.speculate = service.options.speculate;
  options.ignoreStopTokens = request["ignore_eos"].flag().value_or(false);
  options.jsonSchema = readSchema(request["response_format"]);
  if (service.model.plan().info().diffusion)
    options.diffusion = readDiffusion(request);
  for (const Field &stop : request["stop"].oneOrMany()) {
    if (stop.text().empty() || stop.text().size() > kMaxStopBytes ||
        options.stopStrings.size() == kMaxStops)
      stop.refuse(fmt::format("must have 1 to {} bytes, and be one of at most {}", kMaxStopBytes,
                              kMaxStops));
    options.stopStrings.push_back(stop.text());
  }
  return job;
}

const std::string &toolName(Field tool) {
  tool["type"].oneOf({"function"});
  return tool["function"]["name"].text();
}

/// Returns the tools to show to the model, or null.
Json readTools(Field &request, rlx::ToolOptions &options) {
  std::vector<Field> tools = request["tools"].items();
  std::set<std::string> names;
  for (const Field &tool : tools)
    if (!names.insert(toolName(tool)).second)
      tool.refuse("has the name of an earlier tool");
  auto offeredName = [&](const Field &tool) {
    if (!names.contains(toolName(tool)))
      tool.refuse("names a function that is not among the tools");
    return toolName(tool);
  };

  Field choice = request["tool_choice"];
  std::string mode = "auto";
  if (choice.json().is_object() && choice["type"].json() == "allowed_tools") {
    Field allowed = choice["allowed_tools"];
    mode = allowed["mode"].oneOf({"auto", "required"});
    std::set<std::string> kept;
    for (const Field &tool : allowed["tools"].items())
      kept.insert(offeredName(tool));
    std::erase_if(tools, [&](const Field &tool) { return !kept.contains(toolName(tool)); });
  } else if (choice.json().is_object()) {
    options.choice = rlx::ToolChoice::Named;
    options.name = offeredName(choice);
  } else if (choice) {
    mode = choice.oneOf({"auto", "none", "required"});
  }
  if (mode == "required" && tools.empty())
    choice.refuse("requires a call, but there are no tools");
  if (mode != "auto")
    options.choice = mode == "none" ? rlx::ToolChoice::None : rlx::ToolChoice::Required;
  update(options.parallel, request["parallel_tool_calls"].flag());

  Json shown;
  for (const Field &tool : tools)
    shown.push_back(tool.json());
  if (!shown.is_null())
    options.offered = toText(shown);
  return shown;
}

/// The template's own variables, among them its switch for thinking.
Json readVariables(const rlx::Model &model, Field &request) {
  Field given = request["chat_template_kwargs"];
  Json variables = given ? given.object() : Json::object();
  std::optional<bool> thinks;
  auto decide = [&](const Field &field, std::optional<bool> on) {
    if (!on)
      return;
    if (thinks && thinks != on)
      field.refuse("contradicts another field on whether the model is to think");
    if (*on && !model.codec().hasThinkingSwitch())
      field.refuse("cannot be honoured, as the model's chat template has no switch for thinking");
    thinks = on;
    variables["enable_thinking"] = *on;
  };
  for (const Field &field : {given["enable_thinking"], request["enable_thinking"]})
    decide(field, field.flag());
  if (const Field effort = request["reasoning_effort"])
    decide(effort,
           effort.oneOf({"none", "minimal", "low", "medium", "high", "xhigh", "max"}) != "none");
  return variables;
}

/// Checks messages, and takes the media's data out of them.
class MessageReader {
public:
  struct Attachment {
    rlx::MediaKind kind;
    Field data;
  };
  std::vector<Attachment> attachments;

  Json read(Field message) {
    const std::string &role =
        message["role"].oneOf({"system", "developer", "user", "assistant", "tool"});
    Json result = {{"role", role}};
    if (const Field content = message["content"]; content || role != "assistant")
      result["content"] = readContent(content);
    for (const char *key : {"name", "tool_call_id", "reasoning_content"})
      if (const Field field = message[key])
        result[key] = field.text();
    for (Field &call : message["tool_calls"].items()) {
      toolName(call);
      if (const Field arguments = call["function"]["arguments"]; arguments.json().is_string())
        checkJsonSize(arguments.text());
      result["tool_calls"].push_back(call.json());
    }
    message.refuseOthers({"annotations", "parsed"});
    return result;
  }

private:
  Json readContent(const Field &content) {
    if (!content.json().is_array())
      return content.text();
    Json parts = Json::array();
    for (Field &part : content.items()) {
      const std::string &type = part["type"].oneOf({"text", "image_url", "input_audio"});
      parts.push_back({{"type", type}});
      Field value = part[type];
      part.refuseOthers({"prompt_cache_breakpoint", "cache_control"});
      if (type == "text") {
        parts.back()["text"] = value.text();
      } else if (type == "image_url") {
        attachments.push_back({rlx::MediaKind::Image, value["url"]});
        if (const Field detail = value["detail"])
          detail.oneOf({"auto", "high"});
        value.refuseOthers();
      } else {
        attachments.push_back({rlx::MediaKind::Audio, value["data"]});
        value.refuseOthers({"format"}); // A sound is known by its content.
      }
    }
    return parts;
  }
};

void checkFits(const rlx::Model &model, size_t tokens, const char *field) {
  if (const int context = model.plan().info().context; std::cmp_greater(tokens, context))
    throw Refusal(400,
                  fmt::format("the prompt has at least {} tokens, but the context holds at most "
                              "{}. Shorten it.",
                              tokens, context),
                  field, "context_length_exceeded");
}

rlx::Medium prepare(const rlx::Model &model, const MessageReader::Attachment &attachment,
                    std::optional<int> imageTokens) {
  const Field &data = attachment.data;
  if (attachment.kind == rlx::MediaKind::Audio) {
    const std::string file = readBase64(data, data.text());
    return model.prepare(rlx::Audio::decode(std::as_bytes(std::span(file)), data.path()),
                         {.name = data.path()});
  }
  const std::string file = readDataUrl(data);
  return model.prepare(rlx::Image::decode(std::as_bytes(std::span(file)), data.path()),
                       {imageTokens, data.path()});
}

} // namespace

Job readChat(Service &service, Exchange &exchange, Field &request) {
  const rlx::Model &model = service.model;
  if (!model.codec().hasChatTemplate())
    throw Refusal(
        400, fmt::format("{} has no chat template. Use /v1/completions.", service.options.name));
  Job job = readShared(service, request);
  job.isChat = true;
  const std::optional<int64_t> top = request["top_logprobs"].integer(0, kMaxTopLogprobs);
  if (request["logprobs"].flag().value_or(false))
    job.options.logprobs = top.value_or(0);
  else if (top > 0)
    request["top_logprobs"].refuse("needs logprobs to be true");

  Json chat = {{"tools", readTools(request, job.options.tools)},
               {"chat_template_kwargs", readVariables(model, request)}};
  MessageReader reader;
  for (const Field &message : request["messages"].items())
    chat["messages"].push_back(reader.read(message));
  if (!chat.contains("messages"))
    request["messages"].refuse("must be a list of at least one message");
  const std::optional<int> imageTokens = request["image_tokens"].integer(1);
  request["modalities"].allowOnly(Json::array({"text"}));
  request["verbosity"].allowOnly("medium");
  request["store"].allowOnly(false);
  request.refuseOthers({"metadata", "prediction", "prompt_cache_key", "prompt_cache_options",
                        "prompt_cache_retention", "safety_identifier", "service_tier", "user"});

  std::vector<rlx::Medium> media;
  size_t mediaTokens = 0;
  for (const MessageReader::Attachment &attachment : reader.attachments) {
    service.media.pass(exchange, [&] { media.push_back(prepare(model, attachment, imageTokens)); });
    checkFits(model, mediaTokens += media.back().tokens(), "messages");
  }
  job.prompts.push_back(model.chatPrompt(toText(chat), std::move(media)));
  checkFits(model, job.prompts.back().tokens.size(), "messages");
  return job;
}

Job readCompletion(const Service &service, Field &request) {
  const rlx::Model &model = service.model;
  Job job = readShared(service, request);
  job.options.maxTokens = job.options.maxTokens.value_or(16);
  job.options.logprobs = request["logprobs"].integer(0, kMaxTopLogprobs);
  const bool echoes = request["echo"].flag().value_or(false);
  if (echoes && job.options.logprobs)
    request["echo"].refuse("cannot go with logprobs, which the prompt's tokens do not get");
  request["best_of"].allowOnly(job.choices);
  request["suffix"].allowOnly("");
  const Field given = request["prompt"];
  request.refuseOthers({"user"});

  const bool isTokens =
      given.json().is_array() && !given.json().empty() && given.json().front().is_number();
  const std::vector<Field> prompts = isTokens ? std::vector{given} : given.oneOrMany();
  if (const size_t most = service.capacity() / job.choices;
      prompts.empty() || prompts.size() > most)
    given.refuse(fmt::format("must be a string, a list of token ids, or 1 to {} of those", most));
  for (const Field &prompt : prompts) {
    const bool isText = !prompt.json().is_array();
    job.prompts.push_back(isText ? model.rawPrompt(prompt.text()) : rlx::Prompt());
    std::vector<rlx::Token> &tokens = job.prompts.back().tokens;
    checkFits(model, isText ? tokens.size() : prompt.json().size(), "prompt");
    if (!isText)
      for (const Field &token : prompt.items()) {
        if (!token)
          token.refuse("must be a token id");
        tokens.push_back(*token.integer(0, model.plan().info().vocabularySize - 1));
      }
    if (echoes)
      job.echoes.push_back(isText ? prompt.text() : model.codec().decode(tokens));
  }
  return job;
}

} // namespace rlxc::server
