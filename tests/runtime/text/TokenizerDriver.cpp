// For test_tokenizer.py: imports the tokenizer.json that its argument names, then answers each line
// of input. "e HEX" encodes the text with these bytes, and "d ID..." decodes to hex.

#include "compiler/import/tokenizer/TokenizerJson.h"
#include "runtime/text/TextStream.h"

#include <iostream>
#include <iterator>
#include <sstream>

namespace {

void answer(const rlx::Tokenizer &tokenizer, const std::string &line) {
  if (line.starts_with('e')) {
    std::string text;
    for (size_t at = 2; at < line.size(); at += 2)
      text += static_cast<char>(std::stoi(line.substr(at, 2), nullptr, 16));
    for (const rlx::Token token : tokenizer.encode(text, rlx::AddSpecial::Yes))
      std::cout << token << ' ';
  } else {
    std::istringstream ids(line.substr(1));
    const std::vector<rlx::Token> tokens(std::istream_iterator<rlx::Token>(ids), {});
    for (const uint8_t byte : rlx::decode(tokenizer, tokens, {.skipSpecial = false}))
      std::cout << "0123456789abcdef"[byte / 16] << "0123456789abcdef"[byte % 16];
  }
  std::cout << '\n';
}

} // namespace

int main(int argc, char **argv) {
  if (argc != 2)
    return 2;
  try {
    const std::string blob = rlxc::packTokenizer(rlxc::readTokenizerJson(argv[1]));
    const rlx::Tokenizer tokenizer(std::as_bytes(std::span(blob)));
    for (std::string line; std::getline(std::cin, line);)
      answer(tokenizer, line);
  } catch (const rlx::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
