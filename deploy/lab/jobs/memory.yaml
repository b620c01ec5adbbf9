# The kernel's memory paths, and the lab's own suite.
suite: memory
---
runtime: 5s
micro:
  test: [page_fault, mmap, brk, fork]
---
zeroes:
  block: [4K, 1M]
