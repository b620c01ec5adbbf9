# An emulator whose clock counts instructions, so the host's load drops out.
# It sees the length of code paths, and nothing of caches, contention or disks.
kind: qemu
clock: counted
nr_cpu: 1
# For the job `sharing`.
smp: qemu-smp
memory: 1G
