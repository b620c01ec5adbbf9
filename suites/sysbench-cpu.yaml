about: sysbench has threads search for primes, which the kernel can only interrupt.
package: sysbench
params:
  nr_threads: {kind: tasks, default: 1}
  runtime: {kind: time, default: 600s}
  cpu_max_prime: {kind: count, default: 10000}
time: "{{ runtime }}"
run: >-
  sysbench cpu --threads={{ nr_threads }} --time={{ runtime }} --cpu-max-prime={{ cpu_max_prime }} run
metrics:
  - name: throughput_events/s
    pattern: 'total time: +(?<time>[\d.]+)s\n +total number of events: +(\d+)\n'
    value: "{{ value / time }}"
    unit: events/s
    better: higher
