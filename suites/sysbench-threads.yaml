about: sysbench has threads take turns at a few mutexes, and yield while they hold one.
package: sysbench
params:
  nr_threads: {kind: tasks, default: 1}
  runtime: {kind: time, default: 600s}
  thread_yields: {kind: count, default: 1000}
  thread_locks: {kind: count, default: 8}
time: "{{ runtime }}"
run: >-
  sysbench threads --threads={{ nr_threads }} --time={{ runtime }}
  --thread-yields={{ thread_yields }} --thread-locks={{ thread_locks }} run
metrics:
  - name: throughput_events/s
    pattern: 'total time: +(?<time>[\d.]+)s\n +total number of events: +(\d+)\n'
    value: "{{ value / time }}"
    unit: events/s
    better: higher
