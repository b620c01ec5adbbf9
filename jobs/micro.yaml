# The paths on which tasks get in each other's way, with two tasks for each CPU.
suite: micro
runtime: 1s
nr_task: 200%

micro:
  mode: [process, thread]
  test: [page_fault, mmap, brk, open, futex, context_switch, yield]
