#include "runtime/generation/Thinking.h"

#include <algorithm>

namespace rlx {

ThinkingFilter::ThinkingFilter(const ThinkingMarkers &markers, const Tokenizer &tokenizer,
                               std::span<const Token> prompt)
    : markers_(markers), stream_(tokenizer) {
  const auto last = std::find(prompt.rbegin(), prompt.rend(), markers.open);
  if (last == prompt.rend())
    return;
  // Any text after it means that the prompt only mentions it, or has thought already.
  const auto addsNothing = [&](Token token) { return push(token) == ""; };
  if (!std::all_of(last.base() - 1, prompt.end(), addsNothing))
    finish();
}

std::optional<std::string_view> ThinkingFilter::push(Token token) {
  if (isOpen())
    return token == markers_.close ? finish() : release(stream_.push(token));
  if (token != markers_.open)
    return std::nullopt;
  stage_ = Stage::Label;
  return "";
}

std::string_view ThinkingFilter::finish() {
  const std::string_view rest = release(stream_.finish());
  held_.clear();
  stage_ = Stage::Closed;
  return rest;
}

std::string_view ThinkingFilter::answer(std::string_view piece) {
  if (stage_ != Stage::Closed)
    return piece;
  piece.remove_prefix(std::min(piece.find_first_not_of('\n'), piece.size()));
  if (!piece.empty())
    stage_ = Stage::Answer;
  return piece;
}

std::string_view ThinkingFilter::release(std::string_view text) {
  held_ += text;
  if (stage_ == Stage::Label) {
    if (held_.starts_with(markers_.label))
      held_.erase(0, markers_.label.size());
    else if (markers_.label.starts_with(held_))
      return {};
    stage_ = Stage::Opened;
  }
  if (stage_ == Stage::Opened) {
    held_.erase(0, held_.find_first_not_of('\n'));
    if (!held_.empty())
      stage_ = Stage::Thinking;
  }
  piece_.assign(held_, 0, held_.find_last_not_of('\n') + 1);
  held_.erase(0, piece_.size());
  return piece_;
}

} // namespace rlx
