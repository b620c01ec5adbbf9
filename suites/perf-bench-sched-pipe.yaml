about: perf bench sched pipe has two tasks wake each other through pipes.
package: linux-perf
params:
  loops: {kind: count, default: 1000000}
  mode: {kind: [process, threads], default: process}
run: perf bench sched pipe --loop {{ loops }} {{ '--threaded' if mode == 'threads' }}
time: "{{ 1 + loops / 200000 }}"
metrics:
  - name: ops_per_sec
    pattern: ^ *(\d+) ops/sec
    unit: ops/s
    better: higher
