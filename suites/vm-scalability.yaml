about: vm-scalability has many tasks fault, read or write large areas of memory, and sums their throughput.
home: hw_vars
programs: [bash, sh, getconf, grep, wc, seq, cat, cp, dd, rm, mkdir, truncate, cut, ls, date]
params:
  test: {kind: name, required: true}
  nr_task: {kind: tasks, default: 100%}
  unit_size: size
  size: unsupported
  pre_setup: unsupported
  sync_rw: unsupported
  bind_cpu: unsupported
  repeat: unsupported
  cpu_delay: unsupported
  sync_free: unsupported
  timed_wp: unsupported
  runtime: {kind: time, default: 300s}
sysctls: {vm.overcommit_memory: 1, vm.max_map_count: 1073741824}
environment:
  nr_task: "{{ nr_task }}"
  unit_size: "{{ unit_size or memory // 2 }}"
  runtime: "{{ runtime }}"
  SPARSE_ROOT: .
run: bash ./case-{{ test }}
time: "{{ runtime }}"
metrics:
  - name: throughput
    pattern: &task \d+ bytes / \d+ usecs = (\d+) KB/s
    combine: sum
    unit: KB/s
    better: higher
    headline: true
  - name: median
    pattern: *task
    combine: median
    unit: KB/s
    better: higher
