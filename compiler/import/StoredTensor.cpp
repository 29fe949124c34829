#include "compiler/import/StoredTensor.h"

#include "compiler/import/ElementTypes.h"
#include "runtime/support/Fail.h"

#include <numeric>

namespace rlxc {
namespace {

/// Calls `read(in, part)` to fill `out`, each of its items standing for `weights` numbers.
template <class Item>
void gather(const StoredTensor &tensor, const ElementType &type, int64_t first, std::span<Item> out,
            size_t weights, void (*read)(const std::byte *, std::span<Item>)) {
  if (out.empty())
    return;
  const int64_t count = out.size() * weights;
  const int64_t size =
      std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies<>());
  if (first < 0 || count > size - first)
    rlx::fail("{}: cannot read {} numbers from index {} of a tensor that has {}",
              tensor.file.string(), count, first, size);
  const size_t head = tensor.interleavedHead;
  const size_t columns = head == 0 ? type.weights : tensor.shape.back();
  if (first % columns != 0 || count % columns != 0)
    rlx::fail("{}: {} numbers from index {} are not whole runs of {}", tensor.file.string(), count,
              first, columns);
  if (!tensor.secondHalves.empty()) {
    const int64_t half = size / tensor.shape[0] / 2;
    for (int64_t at = first; !out.empty();) {
      const rlx::Bytes bytes = at / half % 2 == 0 ? tensor.bytes : tensor.secondHalves;
      const size_t items = std::min(out.size(), (half - at % half) / weights);
      read(&bytes[(at / half / 2 * half + at % half) / type.weights * type.bytes],
           out.first(items));
      out = out.subspan(items);
      at += items * weights;
    }
    return;
  }
  if (head == 0)
    return read(&tensor.bytes[first / type.weights * type.bytes], out);

  // What is interleaved is a matrix's rows, or a vector's values.
  const size_t sliceItems = tensor.shape.size() == 1 ? 1 : columns / weights;
  const size_t sliceBytes = tensor.bytes.size() / tensor.shape[0];
  for (size_t done = 0, slice = first / columns; done < out.size(); done += sliceItems, ++slice) {
    const size_t inHead = slice % head;
    const size_t stored = slice - inHead + inHead % (head / 2) * 2 + inHead / (head / 2);
    read(&tensor.bytes[stored * sliceBytes], out.subspan(done, sliceItems));
  }
}

} // namespace

void StoredTensor::readNumbers(int64_t first, std::span<float> out) const {
  const ElementType *element = findElementType(type);
  if (!element)
    rlx::fail("{} holds weights of type {}, but only F32, F16 and BF16 can be read. Use a "
              "checkpoint that is not quantized, or a GGUF file.",
              file.string(), type);
  gather(*this, *element, first, out, 1, element->decode);
  if (holdsOne)
    for (float &value : out)
      value -= 1;
}

void StoredTensor::readBlocks(int64_t first, std::span<QuantizedBlock> out) const {
  const ElementType *element = findElementType(type);
  if (!element || !element->unpack)
    rlx::fail("{}: weights of type {} are not stored in blocks", file.string(), type);
  gather(*this, *element, first, out, element->weights, element->unpack);
}

} // namespace rlxc
