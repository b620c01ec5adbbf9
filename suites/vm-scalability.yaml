about: vm-scalability has many tasks fault, read or write large areas of memory, and sums their throughput.
home: hw_vars
programs: [bash, sh, getconf, grep, wc, seq, cat, cp, dd, rm, mkdir, truncate, cut, ls, date]
params:
  test: {kind: name, required: true}
  nr_task: {kind: tasks, default: 100%}
  unit_size: size
  size: size
  pre_setup: unsupported
  sync_rw: unsupported
  bind_cpu: unsupported
  repeat: unsupported
  cpu_delay: unsupported
  sync_free: unsupported
  timed_wp: unsupported
  runtime: {kind: time, default: 300s}
unsupported: "{% if 'readonce' in test or 'readtwice' in test or 'truncate' in test %}{{ test }} prints no throughput of its own{% endif %}"
sysctls: {vm.overcommit_memory: 1, vm.max_map_count: 1073741824}
environment:
  nr_task: "{{ nr_task }}"
  unit_size: "{{ unit_size or memory // 2 }}"
  runtime: "{{ runtime }}"
  SPARSE_ROOT: .
# With `size`, it repeats until each node has had that much, or the runtime is over.
run: >-
  {% if size %}bash -c 'nodes=(/sys/devices/system/node/node*); total=$(({{ size }} * ${{ '{#' }}nodes[@]}));
  ((unit_size > total)) && unit_size=$total;
  for ((n = 0; n == 0 || (n < total / unit_size && SECONDS < runtime); n++)); do bash ./case-$0 || { status=$?; break; }; done > rounds 2>&1;
  while read -r line; do echo "$line in $n rounds"; done < rounds; exit ${status:-0}' {{ test }}
  {%- else %}bash ./case-{{ test }}{% endif %}
time: "{{ runtime }}"
metrics:
  - name: throughput
    pattern: &task \d+ bytes / \d+ usecs = (\d+) KB/s(?:\n| in (?<rounds>\d+) rounds)
    value: "{{ value / (rounds or 1) }}"
    combine: sum
    unit: KB/s
    better: higher
    headline: true
  - name: median
    pattern: *task
    combine: median
    unit: KB/s
    better: higher
