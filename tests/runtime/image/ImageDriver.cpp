// For test_images.py. Answers each line of input, whose fields are separated by tabs:
//
//     IMAGE OUTPUT                     writes the decoded bytes
//     IMAGE OUTPUT MODEL ASSET [N]     writes the preprocessed floats, with a budget of N tokens
//
// The answer is a line with their shape, or with "error: " and the message.

#include "compiler/import/image/ImageAssets.h"
#include "runtime/image/Preprocess.h"
#include "runtime/support/Fail.h"

#include <fstream>
#include <iostream>
#include <sstream>

namespace {

template <class T> void write(std::ofstream &file, const std::vector<T> &values) {
  file.write(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T));
}

std::string answer(const std::vector<std::string> &fields) {
  const rlx::Image image = rlx::Image::load(fields.at(0));
  std::ofstream output(fields.at(1), std::ios::binary);
  if (fields.size() == 2) {
    write(output, image.rgb);
    return fmt::format("{} {} 3", image.height, image.width);
  }
  const std::string asset = rlxc::readImageAssets(fields[2]).at(fields.at(3));
  auto settings = rlx::ImageSettings::unpack(asset, fields[2]);
  if (fields.size() > 4)
    settings = settings.withTokens(std::stoi(fields[4]));
  const std::vector<rlx::Pixels> results = rlx::preprocess(image, settings);
  for (const rlx::Pixels &pixels : results)
    write(output, pixels.values);
  return fmt::format("{} 3 {} {}", results.size(), results[0].height, results[0].width);
}

} // namespace

int main() {
  for (std::string line; std::getline(std::cin, line); std::cout.flush()) {
    std::vector<std::string> fields;
    std::istringstream stream(line);
    for (std::string field; std::getline(stream, field, '\t');)
      fields.push_back(field);
    try {
      std::cout << answer(fields) + '\n';
    } catch (const rlx::Error &error) {
      std::cout << "error: " << error.what() << '\n';
    }
  }
}
