#include "runtime/text/Vocabulary.h"

#include "runtime/support/Fail.h"

namespace rlx {

void failDamaged() {
  fail("the plan's tokenizer is damaged, or from another version of rlxc. Compile it again.");
}

Vocabulary::Vocabulary(const stored::Vocabulary &stored)
    : flags_(view(stored.flags())), spellings_(*stored.spellings()), decoded_(*stored.decoded()),
      slots_(view(stored.slots())) {
  expectIntact(flags_.size() <= kMaxTokens);
}

Token Vocabulary::find(std::string_view text) const {
  size_t slot = homeSlot(spellingKey(text), slots_.size());
  for (size_t probes = 0; probes < slots_.size(); ++probes) {
    const Token token = slots_[slot];
    if (token == kNoToken || spelling(token) == text)
      return token;
    slot = nextSlot(slot, slots_.size());
  }
  failDamaged();
}

} // namespace rlx
