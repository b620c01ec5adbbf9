# Faults, mappings and reclaim. For a `server` kernel: --machine qemu-server.
nr_task: 100%
transparent_hugepage: [never, always]

micro:
  runtime: 1s
  mode: [process, thread]
  test: [page_fault, mmap]

---
# The files are larger than the group's memory, so they are swapped out and in.
micro-:
transparent_hugepage: never
disk: 1SSD
swap:
fs: tmpfs
cgroup2:
  memory.high: 48M

fio-setup-basic:
  rw: randread
  ioengine: [sync, mmap]
  test_size: 64M
  runtime: 2s
  time_based: tb
