about: perf bench futex times the kernel's futex hash, wake-ups and requeues.
package: linux-perf
params:
  test: {kind: [hash, lock-pi, requeue, wake, wake-parallel], required: true}
  nr_task: {kind: tasks, default: 100%}
  runtime: {kind: time, default: 10s}
  shared: flag
run: >-
  perf bench futex {{ test }} --threads {{ nr_task }} {{ '--shared' if shared }}
  {% if test in ['hash', 'lock-pi'] %}--runtime {{ runtime }}{% endif %}
time: "{{ runtime if test in ['hash', 'lock-pi'] else 2 }}"
metrics:
  - name: ops/s
    pattern: ^Averaged (\d+) operations/sec
    unit: ops/s
    better: higher
  - name: "{{ {'Wokeup': 'wokeup_time', 'Requeued': 'requeued_time'}[what] or 'avg_per_thread_latency' }}_ms"
    pattern: ^(?<what>Wokeup|Requeued|Avg per-thread latency) .* in ([\d.]+) ms \(
    unit: ms
    better: lower
