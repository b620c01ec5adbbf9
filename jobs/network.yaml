# TCP, UDP and SCTP over loopback. For a `server` kernel: --machine qemu-server.
cluster: cs-localhost

iperf:
  protocol: [tcp, udp]
  runtime: 2s

sockperf:
  protocol: [tcp, udp]
  runtime: 2s

stress-ng:
  test: [sock, sctp]
  testtime: 2s
