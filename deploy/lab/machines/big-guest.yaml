# A real clock sees contention. It needs KVM, and the host to itself while it measures.
kind: qemu
accelerator: auto
nr_cpu: 8
nr_node: 2
memory: 8G
build:
  config: server
