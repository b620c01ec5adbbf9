# A counted emulator with several CPUs. It sees the cache lines that they have to share.
# It needs QEMU 10. If that is not the one on PATH, name it as `qemu: /path/to/qemu-system-x86_64`.
kind: qemu
clock: counted
nr_cpu: 4
# The CPUs share one clock. With a higher shift, what the kernel does once a millisecond
# is done for every operation, and with a lower one a boot takes longer.
icount_shift: 3
memory: 1G
