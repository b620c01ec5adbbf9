suite: fio-basic
runtime: 30s
nr_task: [50%, 2]
need_memory: 256M
need_cpu: 2
need_kernel_version: '>= v5.10'
need_kconfig: [BLK_DEV_RAM: m]
disk: [2HDD, 2BRD_64M, 1pmem]
fs: [ext4, xfs]
mount_option: noatime
transparent_hugepage: {thp_enabled: never}
cgroup2: {memory.max: 128M}
sysctl: {vm.swappiness: 10}
kernel_cmdline: mitigations=off
fio-setup-basic:
  rw: randwrite
  bs: 4k
  ioengine: sync
  iodepth: 8
  test_size: 32M
fio:
