# A counted emulator with several CPUs. It sees the cache lines that they have to share.
# It needs QEMU 10. If that is not the one on PATH, name it as `qemu: /path/to/qemu-system-x86_64`.
kind: qemu
clock: counted
nr_cpu: 4
memory: 1G
