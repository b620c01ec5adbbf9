# Seventeen short kernel paths in one quick boot. It needs nothing installed.
suite: micro
runtime: 200ms

micro:
  test:
    - null_syscall
    - page_fault
    - mmap
    - brk
    - pread
    - pwrite
    - open
    - futex
    - futex_wait
    - poll
    - eventfd
    - pipe
    - unix_socket
    - context_switch
    - yield
    - signal
    - fork
