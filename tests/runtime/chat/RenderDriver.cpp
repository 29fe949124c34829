// Renders templates for test_templates.py. Each line of input is {"template", "request"}, and each
// line of output is {"text", "quoted"}, {"refused"} or {"error"}.

#include "rlx/ChatRefused.h"
#include "runtime/chat/ChatTemplate.h"
#include "runtime/support/Json.h"

#include <iostream>

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    const auto job = rlx::OrderedJson::parse(line);
    const rlx::ChatTemplate chatTemplate{
        job["template"], {}, {{"bos_token", "<bos>"}, {"eos_token", "<eos>"}}};
    rlx::OrderedJson result;
    try {
      const rlx::MarkedText marked =
          chatTemplate.render(job["request"].get<std::string>(), "the request");
      result = {{"text", marked.text}, {"quoted", rlx::OrderedJson::array()}};
      for (const auto &[begin, end] : marked.quoted)
        result["quoted"].push_back({begin, end});
    } catch (const rlx::ChatRefused &error) {
      result["refused"] = error.what();
    } catch (const rlx::Error &error) {
      result["error"] = error.what();
    }
    std::cout << result.dump(-1, ' ', false, rlx::OrderedJson::error_handler_t::replace) << '\n';
  }
}
