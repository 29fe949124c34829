#include "runtime/text/TextStream.h"

#include "runtime/support/Fail.h"
#include "runtime/text/Utf8.h"

#include <algorithm>

namespace rlx {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

} // namespace

TextStream::TextStream(Tokenizer tokenizer, const DecodeOptions &options)
    : tokenizer_(std::move(tokenizer)), skipSpecial_(options.skipSpecial),
      spacesToDrop_(options.continuation ? 0 : tokenizer_.leadingSpaces()) {}

std::string_view TextStream::push(Token token) {
  piece_.clear();
  if (skipSpecial_ && tokenizer_.isSpecial(token))
    return piece_;
  std::string_view bytes = tokenizer_.bytes(token);
  for (; spacesToDrop_ > 0 && bytes.starts_with(' '); --spacesToDrop_)
    bytes.remove_prefix(1);
  if (!bytes.empty())
    spacesToDrop_ = 0;

  unfinished_ += bytes;
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const Utf8Scan scan = scanCharacter(rest);
    if (scan.status == Utf8Scan::Status::Unfinished)
      break;
    piece_ += scan.status == Utf8Scan::Status::Valid ? rest.substr(0, scan.length) : kReplacement;
    rest.remove_prefix(scan.length);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return piece_;
}

std::string_view TextStream::finish() {
  piece_ = unfinished_.empty() ? "" : kReplacement;
  unfinished_.clear();
  return piece_;
}

std::string decode(const Tokenizer &tokenizer, std::span<const Token> tokens,
                   const DecodeOptions &options) {
  TextStream stream(tokenizer, options);
  std::string text;
  for (const Token token : tokens)
    text += stream.push(token);
  text += stream.finish();
  return text;
}

size_t StopFilter::Stop::advance(size_t length, char next) const {
  while (length > 0 && text[length] != next)
    length = borders[length];
  return length + (text[length] == next);
}

StopFilter::StopFilter(const std::vector<std::string> &stops) {
  for (const std::string &text : stops) {
    if (text.empty())
      fail("a stop string must not be empty");
    if (const size_t at = findInvalidUtf8(text); at != std::string_view::npos)
      fail("a stop string is not valid UTF-8 at byte {}", at);
    Stop stop{.text = text, .borders = {0, 0}};
    for (size_t length = 1; length < text.size(); ++length)
      stop.borders.push_back(stop.advance(stop.borders[length], text[length]));
    stops_.push_back(std::move(stop));
  }
}

std::string_view StopFilter::release(size_t keep) {
  piece_.assign(held_, 0, held_.size() - keep);
  held_.erase(0, piece_.size());
  return piece_;
}

std::string_view StopFilter::push(std::string_view piece) {
  if (stopped_ || piece.empty())
    return {};
  size_t partial = 0;
  for (const char byte : piece) {
    held_ += byte;
    size_t complete = 0;
    partial = 0;
    for (Stop &stop : stops_) {
      stop.matched = stop.advance(stop.matched, byte);
      size_t &longest = stop.matched == stop.text.size() ? complete : partial;
      longest = std::max(longest, stop.matched);
    }
    if (complete > 0) {
      stopped_ = true;
      held_.resize(held_.size() - complete);
      return release(0);
    }
  }
  return release(partial);
}

std::string_view StopFilter::finish() {
  for (Stop &stop : stops_)
    stop.matched = 0;
  return release(0);
}

} // namespace rlx
