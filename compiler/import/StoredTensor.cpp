#include "compiler/import/StoredTensor.h"

#include "compiler/import/ElementTypes.h"
#include "runtime/support/Fail.h"

#include <numeric>

namespace rlxc {
namespace {

int64_t countRows(const StoredTensor &tensor) {
  const std::vector<int64_t> &shape = tensor.shape;
  return shape.empty()
             ? 1
             : std::accumulate(shape.begin(), shape.end() - 1, int64_t{1}, std::multiplies<>());
}

/// Calls `read(in, part)` to fill `out` with rows, each of its items standing for `weights` values.
template <class Item>
void gather(const StoredTensor &tensor, int64_t firstRow, std::span<Item> out, size_t weights,
            void (*read)(const std::byte *, std::span<Item>)) {
  if (out.empty())
    return;
  const size_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (columns == 0 || out.size() * weights % columns != 0)
    rlx::fail("{}: {} values are not whole rows of {}", tensor.file.string(), out.size() * weights,
              columns);
  const int64_t count = out.size() * weights / columns;
  const int64_t rows = countRows(tensor);
  if (firstRow < 0 || count > rows - firstRow)
    rlx::fail("{}: cannot read {} rows from row {} of a tensor that has {}", tensor.file.string(),
              count, firstRow, rows);
  const size_t head = tensor.interleavedHead;
  if (head == 0)
    return read(&tensor.bytes[tensor.bytes.size() / rows * firstRow], out);

  // What is interleaved is a matrix's rows, or a vector's values.
  const size_t sliceItems = tensor.shape.size() == 1 ? 1 : columns / weights;
  const size_t sliceBytes = tensor.bytes.size() / tensor.shape[0];
  for (size_t done = 0, slice = firstRow; done < out.size(); done += sliceItems, ++slice) {
    const size_t inHead = slice % head;
    const size_t stored = slice - inHead + inHead % (head / 2) * 2 + inHead / (head / 2);
    read(&tensor.bytes[stored * sliceBytes], out.subspan(done, sliceItems));
  }
}

} // namespace

void StoredTensor::readRows(int64_t firstRow, std::span<float> out) const {
  const ElementType *element = findElementType(type);
  if (!element)
    rlx::fail("{} holds weights of type {}, but only F32, F16 and BF16 can be read. Use a "
              "checkpoint that is not quantized, or a GGUF file.",
              file.string(), type);
  gather(*this, firstRow, out, 1, element->decode);
  if (holdsOne)
    for (float &value : out)
      value -= 1;
}

void StoredTensor::readBlocks(int64_t firstRow, std::span<QuantizedBlock> out) const {
  const ElementType *element = findElementType(type);
  if (!element || !element->unpack)
    rlx::fail("{}: weights of type {} are not stored in blocks", file.string(), type);
  gather(*this, firstRow, out, element->weights, element->unpack);
}

} // namespace rlxc
