#pragma once

#include "rlx/Tools.h"
#include "runtime/generation/ToolFormat.h"

#include <vector>

namespace rlx {

struct Tool {
  std::string name;
  /// A JSON schema.
  std::string parameters;
  bool strict = false;
};

/// Throws if the options are malformed or contradict each other.
std::vector<Tool> readTools(const ToolOptions &options);

/// Tells an answer's calls from its text as it comes, and turns their arguments into JSON.
///
/// A call is announced once its name is known and its arguments open. What breaks off before that
/// is text after all. The whitespace around calls belongs to neither.
class ToolCallParser {
public:
  /// `format` must outlive it. Unless `parallel`, it takes nothing after the first call.
  ToolCallParser(const ToolFormat &format, std::vector<Tool> tools, bool parallel)
      : format_(format), tools_(std::move(tools)), parallel_(parallel) {}

  /// Takes whole characters and markers' bytes. Gives text, which lives until the next call.
  std::string_view push(std::string_view piece);
  /// The text that was held back.
  std::string_view finish();
  bool isFull() const { return !parallel_ && !calls.empty() && stage_ == Stage::Text; }

  /// Only the last one grows.
  std::vector<ToolCall> calls;

private:
  enum class Stage { Text, Head, Arguments, Tail };
  using Style = ToolFormat::Style;

  void findMarkers(bool atEnd);
  void take(char byte);
  void takeText(char byte);
  void takeCompactHead(char byte);
  void takeJsonHead(char byte);
  void takeArguments(char byte);
  void takeTail(char byte);
  /// Follows JSON's strings and brackets. False for a byte of a string.
  bool scan(char byte);
  /// Adds the call that `json` is, if it is one. `isWhole` takes its arguments too.
  bool announce(const std::string &json, bool isWhole);
  void openArguments();
  void giveUp();
  std::string spell(char byte) const;

  const ToolFormat &format_;
  std::vector<Tool> tools_;
  bool parallel_;
  Stage stage_ = Stage::Text;
  std::string text_;
  /// Not yet taken, as it may become a marker that is spelled out.
  std::string unread_;
  /// What is text if no call comes of it.
  std::string held_;
  /// The start of a call, without whitespace outside strings.
  std::string head_;
  /// The brackets that are open.
  std::string brackets_;
  /// What will end the string that is open: '"', kQuote, ':' for a bare key, or 0.
  char closer_ = 0;
  bool escaped_ = false;
  bool expectsKey_ = false;
  bool owesBrace_ = false;
  bool followsCall_ = false;
  bool hasText_ = false;
};

} // namespace rlx
