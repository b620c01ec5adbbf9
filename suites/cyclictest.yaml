about: cyclictest measures how late a real-time thread wakes from a periodic timer.
package: rt-tests
params:
  priority: {kind: count, default: 90}
  clock: {kind: ["0", "1"], default: "0"}
  interval: {kind: count, default: 200}
  loops: {kind: count, default: 1000000}
  # No histogram is read, so this changes nothing.
  histogram: count
run: cyclictest --quiet --mlockall --nsecs -p {{ priority }} -c {{ clock }} -i {{ interval }} -l {{ loops }}
time: "{{ 1 + loops * interval / 1000000 }}"
metrics:
  - name: avg_latencies
    pattern: '^T:.* Avg: *(\d+) Max'
    value: "{{ value / 1000 }}"
    unit: us
    better: lower
    headline: true
  - name: max_latencies
    pattern: '^T:.* Max: *(\d+)\n'
    value: "{{ value / 1000 }}"
    combine: max
    unit: us
    better: lower
