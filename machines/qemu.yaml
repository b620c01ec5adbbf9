# A guest with a real clock: KVM where it works, else emulation.
kind: qemu
nr_cpu: 2
memory: 2G
