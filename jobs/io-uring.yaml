# One request at a time through an io_uring. The config `small` has none, and `server` has.
suite: micro
runtime: 200ms

micro:
  test: [io_uring_nop, io_uring_read]
