about: tbench replays the network traffic of a file server's clients, without its file operations.
keys: [tbench, tbench-server]
package: dbench
programs: [tbench, tbench_srv]
files: [/usr/share/dbench/client.txt]
params:
  nr_threads: {kind: tasks, default: 100%}
  runtime: {kind: time, default: 600s}
  iterations: {kind: count, default: 1}
serve: tbench_srv
port: 7003
run: tbench -c /usr/share/dbench/client.txt -t {{ runtime }} {{ nr_threads }} 127.0.0.1
repeat: "{{ iterations }}"
# It warms up for a fifth of that first.
time: "{{ 1.2 * runtime + 1 }}"
metrics:
  - name: throughput_MB/s
    pattern: ^Throughput ([\d.]+) MB/sec .* ms
    unit: MB/s
    better: higher
    headline: true
  - name: max_latency
    pattern: ^Throughput .* max_latency=([\d.]+) ms
    unit: ms
    better: lower
