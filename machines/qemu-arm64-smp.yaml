# `qemu-arm64` with several CPUs, for the job `sharing`. It works from QEMU 7.2 on.
kind: qemu
arch: arm64
clock: counted
nr_cpu: 4
icount_shift: 3
memory: 1G
