about: sysbench has threads read or write blocks of memory.
package: sysbench
params:
  nr_threads: {kind: tasks, default: 1}
  runtime: {kind: time, default: 600s}
  nr_processes: {kind: tasks, default: 1}
  mem_blk_size: {kind: size, default: 1K}
  mem_total_size: {kind: size, default: 100G}
  mem_scope: {kind: [global, local], default: global}
  mem_hugetlb: {kind: flag, default: "off"}
  mem_operation: {kind: [read, write, none], default: write}
  mem_access_mode: {kind: [seq, rnd], default: seq}
  rand_type: name
  rand_pareto_h: word
time: "{{ runtime }}"
copies: "{{ nr_processes }}"
run: >-
  sysbench memory --threads={{ nr_threads }} --time={{ runtime }} --memory-block-size={{ mem_blk_size }}
  --memory-total-size={{ mem_total_size }} --memory-scope={{ mem_scope }} --memory-hugetlb={{ 'on' if mem_hugetlb else 'off' }}
  --memory-oper={{ mem_operation }} --memory-access-mode={{ mem_access_mode }}
  {% if rand_type %}--rand-type={{ rand_type }}{% endif %} {% if rand_pareto_h %}--rand-pareto-h={{ rand_pareto_h }}{% endif %} run
metrics:
  - name: throughput_ops/s
    pattern: 'Total operations: \d+ \( *([\d.]+) per second\)'
    combine: sum
    unit: ops/s
    better: higher
