# `qemu-counted` for arm64. Kernels for it are cross-built where the host is something else.
kind: qemu
arch: arm64
clock: counted
nr_cpu: 1
# For the job `sharing`.
smp: qemu-arm64-smp
memory: 1G
