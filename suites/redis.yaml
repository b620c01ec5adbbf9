about: redis serves sets and gets to redis-benchmark over loopback, which loads TCP and epoll.
keys: [redis, redis-server]
package: redis-server
programs: [redis-server, redis-benchmark]
params:
  test: {kind: word, default: "set,get"}
  requests: {kind: count, default: 1000000}
  key_len: {kind: count, default: 100000}
  data_size: {kind: size, default: 64}
  n_client: {kind: count, default: 50}
  n_pipeline: {kind: count, default: 1}
  nr_threads: unsupported
  nr_processes: unsupported
  requests_multiple: unsupported
serve: redis-server --bind 127.0.0.1 --port 16379 --save ''
port: 16379
run: >-
  redis-benchmark -h 127.0.0.1 -p 16379 --csv -t {{ test }} -n {{ requests }} -r {{ key_len }}
  -d {{ data_size }} -c {{ n_client }} -P {{ n_pipeline }}
time: "{{ 1 + (test | split(',') | length) * requests / 100000 }}"
metrics:
  - name: "{{ test | lower }}_total_throughput_rps"
    pattern: ^"(?<test>\w+)[^"]*","([\d.]+)"
    unit: requests/s
    better: higher
