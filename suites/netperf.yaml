about: netperf has clients stream to a server or exchange requests with it, over loopback.
keys: [netperf, netserver]
programs: [netperf, netserver]
params:
  test:
    kind: [TCP_STREAM, TCP_MAERTS, TCP_SENDFILE, TCP_RR, TCP_CRR, UDP_STREAM, UDP_RR, SCTP_STREAM, SCTP_STREAM_MANY, SCTP_RR]
    default: TCP_STREAM
  ip: {kind: [ipv4, ipv6], default: ipv4}
  nr_threads: {kind: tasks, default: 1}
  runtime: {kind: time, default: 300s}
  send_size: size
  socket_buffer_size: size
  delay: unsupported
  iterations: unsupported
modules: ["{{ 'sctp' if 'SCTP' in test }}", "{{ 'ipv6' if ip == 'ipv6' }}"]
serve: netserver -D -p 12866 {{ '-6 -L ::1' if ip == 'ipv6' else '-4 -L 127.0.0.1' }}
port: 12866
run: >-
  netperf {{ '-6 -H ::1' if ip == 'ipv6' else '-4 -H 127.0.0.1' }} -p 12866 -t {{ test }} -l {{ runtime }} --
  {% if send_size %}-m {{ send_size }}{% endif %}
  {% if socket_buffer_size %}-s {{ socket_buffer_size }} -S {{ socket_buffer_size }}{% endif %}
copies: "{{ nr_threads }}"
time: "{{ runtime + 2 }}"
skip: is unknown to this netperf|Protocol not supported
# A stream's row has three sizes and the seconds before its result, UDP's two sizes, the seconds and
# two counts, and a request's four sizes and the seconds. UDP has a second row, of what arrived.
metrics:
  - name: Throughput_Mbps
    pattern: &stream ^ *\d+ +\d+ +(?:\d+ +\d+\.\d+|\d+\.\d+ +\d+ +\d+) +(\d+\.\d+)\s
    unit: Mbit/s
    better: higher
    headline: true
  - name: ThroughputRecv_Mbps
    pattern: ^ *\d+ +\d+\.\d+ +\d+ +(\d+\.\d+)\s
    unit: Mbit/s
    better: higher
    headline: true
  - name: Throughput_tps
    pattern: &requests ^ *\d+ +\d+ +\d+ +\d+ +\d+\.\d+ +(\d+\.\d+)\s
    unit: requests/s
    better: higher
    headline: true
  - name: Throughput_total_Mbps
    pattern: *stream
    combine: sum
    unit: Mbit/s
    better: higher
  - name: Throughput_total_tps
    pattern: *requests
    combine: sum
    unit: requests/s
    better: higher
