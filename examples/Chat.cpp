// Answers each line of standard input, as one conversation.

#include <rlx/Chat.h>

#include <iostream>

int main(int argc, char **argv) try {
  if (argc != 2) {
    std::cerr << "usage: chat PLAN\n";
    return 2;
  }
  const auto model = rlx::Model::load(argv[1]);
  rlx::GenerateOptions options;
  options.maxTokens = 100;
  options.sampling = model.samplingDefaults();
  options.sampling->temperature = 0;

  rlx::Chat chat(model);
  for (std::string line; std::getline(std::cin, line);) {
    chat.send(line, [](std::string_view piece) { std::cout << piece << std::flush; }, options);
    std::cout << '\n';
  }
} catch (const rlx::Error &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
