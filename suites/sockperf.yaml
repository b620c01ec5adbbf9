about: sockperf measures the latency and the message rate of UDP and TCP over loopback.
keys: [sockperf, sockperf-server]
package: sockperf
programs: [sockperf]
params:
  protocol: {kind: [udp, tcp], default: udp}
  msg_size: {kind: size, default: 64}
  runtime: {kind: time, default: 600s}
serve: sockperf server --ip 127.0.0.1 --port 11611 {{ '--tcp' if protocol == 'tcp' }}
port: 11611
run: |
  {% for test in ['ping-pong', 'throughput'] %}
  sockperf {{ test }} --ip 127.0.0.1 --port 11611 --time {{ [runtime // 2, 1] | max }} --msg-size {{ msg_size }} {{ '--tcp' if protocol == 'tcp' }}
  {% endfor %}
time: "{{ runtime / 2 + 3 }}"
fail: "ERROR:|No messages were received"
metrics:
  - name: ping-pong.{{ protocol }}.avg-lat
    pattern: (?s)# (?<protocol>UDP|TCP).*?avg-lat(?:ency)?= *([\d.]+)\s
    unit: us
    better: lower
  - name: throughput.{{ protocol }}.msg_per_sec
    pattern: (?s)# (?<protocol>UDP|TCP).*?Message Rate is (\d+) \[msg/sec\]
    unit: messages/s
    better: higher
