# A guest with two nodes and a real clock, whose kernels have what every set-up key needs.
kind: qemu
nr_cpu: 2
nr_node: 2
memory: 2G
build:
  config: server
