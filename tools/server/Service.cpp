// What the endpoints share, and the embeddings, which need little more.

#include "tools/server/Service.h"

#include "rlx/Encoder.h"
#include "runtime/media/Kinds.h"
#include "runtime/support/Fail.h"
#include "tools/server/Base64.h"

#include <cmath>

namespace rlxc::server {

void MediaGate::pass(Exchange &exchange, const std::function<void()> &work) {
  using Undo = std::unique_ptr<MediaGate, void (*)(MediaGate *)>;
  const size_t place = waiting_++;
  const Undo leave(this, [](MediaGate *gate) { --gate->waiting_; });
  if (place >= maxWaiting_)
    throw Refusal(429, "too many requests with media are waiting. Try again.");
  do
    exchange.checkClient();
  while (!turns_.try_acquire_for(std::chrono::milliseconds(50)));
  const Undo release(this, [](MediaGate *gate) { gate->turns_.release(); });
  work();
}

Service::Service(rlx::Model model, ServerOptions options)
    : model(std::move(model)), options(std::move(options)), media(capacity()) {
  if (!this->model.plan().info().encoder)
    scheduler.emplace(this->model, this->options.limits);
}

Field Service::readRequest(Exchange &exchange) const {
  Field request = blamingRequest([&] { return Field::parse(exchange.readBody()); });
  if (const Field name = request["model"];
      name && name.text() != options.name && options.checksName)
    throw noSuchModel();
  return request;
}

Refusal Service::noSuchModel() const {
  return {404, fmt::format("the only model here is '{}'", options.name), "model",
          "model_not_found"};
}

std::string readDataUrl(const Field &url) {
  const std::string_view text = url.text();
  const size_t comma = text.find(',');
  if (!text.starts_with("data:") || !text.substr(0, comma).ends_with(";base64"))
    url.refuse("must hold a file itself, as in data:image/png;base64,... The server fetches no "
               "URLs and opens no files.");
  return readBase64(url, text.substr(comma + 1));
}

std::string readBase64(const Field &field, std::string_view text) {
  std::optional<std::string> bytes = decodeBase64(text);
  if (!bytes)
    field.refuse("is not valid base64");
  return std::move(*bytes);
}

void answerEmbeddings(Service &service, Exchange &exchange) {
  constexpr size_t kMaxNumbers = 4 << 20;
  if (service.scheduler)
    throw Refusal(
        400, fmt::format("{} is a language model, and gives no embeddings", service.options.name));
  const rlx::Encoder encoder(service.model.plan(), service.options.name);
  Field request = service.readRequest(exchange);
  const std::vector<Field> inputs = request["input"].oneOrMany();
  const Field format = request["encoding_format"];
  const bool packed = format && format.oneOf({"float", "base64"}) == "base64";
  request["dimensions"].allowOnly(encoder.plan().info().encoder->featureWidth);
  rlx::MediaOptions options{.tokens = request["image_tokens"].integer(1)};
  request.refuseOthers({"user"});
  if (inputs.empty())
    request["input"].refuse(
        fmt::format("must be a data URL of {}, or a list of them", rlx::nameOf(encoder.kind())));

  Json data = Json::array();
  size_t rows = 0;
  for (const Field &input : inputs) {
    rlx::Features features;
    options.name = input.path();
    service.media.pass(exchange, [&] {
      const std::string file = readDataUrl(input);
      const auto bytes = std::as_bytes(std::span(file));
      features = blamingRequest([&] {
        return encoder.kind() == rlx::MediaKind::Audio
                   ? encoder.encode(rlx::Audio::decode(bytes, options.name), options)
                   : encoder.encode(rlx::Image::decode(bytes, options.name), options);
      });
    });
    if (!std::ranges::all_of(features.values, [](float value) { return std::isfinite(value); }))
      rlx::fail("the features of {} are not finite", input.path());
    rows += features.rows();
    if (!data.empty() && rows * features.width > kMaxNumbers)
      throw Refusal(413, fmt::format("the response would have more than {} numbers. Send at most "
                                     "{} such inputs at a time.",
                                     kMaxNumbers, data.size()));
    const std::string_view raw(reinterpret_cast<const char *>(features.values.data()),
                               features.values.size() * sizeof(float));
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", packed ? Json(encodeBase64(raw)) : Json(features.values)}});
  }
  exchange.respond(200, "application/json",
                   toText({{"object", "list"},
                           {"model", service.options.name},
                           {"data", std::move(data)},
                           {"usage", {{"prompt_tokens", rows}, {"total_tokens", rows}}}}));
}

} // namespace rlxc::server
