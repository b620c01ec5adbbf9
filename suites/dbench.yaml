about: dbench replays the file operations of a file server's clients, and reports their throughput.
package: dbench
files: [/usr/share/dbench/client.txt]
params:
  nr_threads: {kind: tasks, default: 100%}
  runtime: {kind: time, default: 600s}
run: dbench -c /usr/share/dbench/client.txt -t {{ runtime }} {{ nr_threads }}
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
