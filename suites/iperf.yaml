about: iperf3 streams data from a client to a server over loopback, and reports the bits per second.
keys: [iperf, iperf-server, iperf3]
package: iperf3
params:
  protocol: {kind: [tcp, udp], default: tcp}
  runtime: {kind: time, default: 300s}
  sessions: {kind: count, default: 1}
  tune: unsupported
serve: iperf3 --server --bind 127.0.0.1 --port 15201
port: 15201
# Without a bitrate of 0, UDP would be held to 1 Mbit/s on any kernel.
run: >-
  iperf3 --client 127.0.0.1 --port 15201 --time {{ runtime }} --parallel {{ sessions }} --interval 0
  --json {{ '--udp --bitrate 0' if protocol == 'udp' }}
time: "{{ runtime }}"
fail: '"error":'
metrics:
  - name: "{{ 'udp' if json.start.test_start.protocol == 'UDP' else 'tcp.receiver' }}.bps"
    json: end.sum_received.bits_per_second
    unit: bit/s
    better: higher
    headline: true
  - name: tcp.sender.bps
    json: end.sum_sent.bits_per_second
    value: "{{ value if json.start.test_start.protocol == 'TCP' else 0 }}"
    unit: bit/s
    better: higher
