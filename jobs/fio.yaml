# Buffered I/O in the scratch directory: in a guest, the page cache and tmpfs.
suite: fio
runtime: 2s
nr_task: 100%
time_based: tb

fio-setup-basic:
  test_size: 32M
  ioengine: [sync, mmap]
  rw: [randread, randwrite]

fio:
