// The host and a kernel share managed memory through the same pointers.
// It comes from cudaMallocManaged because Clang ignores __managed__ on a CUDA variable.

#include "check.h"

struct Node {
  int value;
  Node *next;
};

__global__ void running_sum(Node *node) {
  for (; node->next; node = node->next) node->next->value += node->value;
}

int main() {
  const int n = 1000;
  Node *nodes;
  CUDA(cudaMallocManaged(&nodes, n * sizeof(Node)));
  for (int i = 0; i < n; i++) nodes[i] = {i, i + 1 < n ? &nodes[i + 1] : nullptr};
  running_sum<<<1, 1>>>(nodes);
  FINISH_KERNEL();
  for (int i = 0; i < n; i++) EXPECT(nodes[i].value, i * (i + 1) / 2);
}
