about: ebizzy has threads allocate, copy and search chunks of memory as a web server would.
params:
  nr_threads: {kind: tasks, default: 200%}
  duration: {kind: time, default: 10s}
  iterations: {kind: count, default: 1}
  mmap: flag
  linear: flag
run: ebizzy -t {{ nr_threads }} -S {{ duration }} {{ '-m' if mmap }} {{ '-z' if linear }}
repeat: "{{ iterations }}"
time: "{{ duration }}"
metrics:
  - name: throughput
    pattern: ^(\d+) records/s
    unit: records/s
    better: higher
