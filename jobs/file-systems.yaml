# Data and metadata on four file systems. For a `server` kernel: --machine qemu-server.
disk: 1SSD
fs: [ext4, xfs, btrfs, f2fs]
nr_task: 100%

fio-setup-basic:
  rw: [randread, randwrite]
  test_size: 32M
  runtime: 2s
  time_based: tb

fsmark:
  test_size: 2M
  filesize: 4k
