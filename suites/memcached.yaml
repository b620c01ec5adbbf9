about: memcached serves a mix of gets and sets to memcaslap over loopback, which loads sockets and epoll.
package: libmemcached-tools
programs: [memcached, memcaslap]
params:
  nr_threads: {kind: tasks, default: 50%}
  connections: {kind: count, default: 16}
  data_size: {kind: size, default: 100}
  runtime: {kind: time, default: 60s}
unprivileged: true
serve: memcached --listen=127.0.0.1 --port=11311 --threads={{ nr_threads }} --memory-limit=128
port: 11311
run: >-
  memcaslap --servers=127.0.0.1:11311 --threads={{ nr_threads }} --concurrency={{ connections * nr_threads }}
  --fixed_size={{ data_size }} --time={{ runtime }}s
time: "{{ runtime }}"
metrics:
  - name: ops_per_sec
    pattern: '^Run time: .* TPS: (\d+) Net_rate'
    unit: ops/s
    better: higher
