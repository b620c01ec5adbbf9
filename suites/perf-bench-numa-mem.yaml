about: perf bench numa has processes and threads walk their memory, which loads NUMA balancing.
package: linux-perf
params:
  nr_processes: {kind: tasks, default: 100%}
  nr_threads: {kind: tasks, default: 1}
  mem_proc: {kind: size, default: 300M}
  runtime: {kind: time, default: 20s}
  thp: flag
  extra_params: unsupported
run: >-
  perf bench numa mem --nr_proc {{ nr_processes }} --nr_threads {{ nr_threads }}
  --mb_proc {{ mem_proc // 1048576 }} --nr_secs {{ runtime }}
  {% if thp is defined %}--thp {{ 1 if thp else -1 }}{% endif %}
time: "{{ runtime + 2 }}"
metrics:
  - name: GB_sec_total
    pattern: ([\d.]+),? GB/sec,? +total.speed
    unit: GB/s
    better: higher
