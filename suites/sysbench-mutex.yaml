about: sysbench has each thread take random mutexes a fixed number of times.
package: sysbench
params:
  nr_threads: {kind: tasks, default: 1}
  runtime: {kind: time, default: 600s}
  mutex_num: {kind: count, default: 4096}
  mutex_locks: {kind: count, default: 50000}
  mutex_loops: {kind: count, default: 10000}
time: "{{ runtime }}"
run: >-
  sysbench mutex --threads={{ nr_threads }} --time={{ runtime }}
  --mutex-num={{ mutex_num }} --mutex-locks={{ mutex_locks }} --mutex-loops={{ mutex_loops }} run
metrics:
  - name: throughput_events/s
    pattern: 'total time: +(?<time>[\d.]+)s\n +total number of events: +(\d+)\n'
    value: "{{ value / time }}"
    unit: events/s
    better: higher
