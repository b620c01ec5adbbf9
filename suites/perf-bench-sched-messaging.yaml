about: perf bench sched messaging has groups of tasks pass messages, as hackbench does.
package: linux-perf
params:
  groups: {kind: tasks, default: 10}
  loops: {kind: count, default: 100}
  ipc: {kind: [pipe, socket], default: socket}
  mode: {kind: [process, thread], default: process}
run: >-
  perf bench sched messaging --group {{ groups }} --nr_loops {{ loops }}
  {{ '--pipe' if ipc == 'pipe' }} {{ '--thread' if mode == 'thread' }}
time: "{{ 1 + groups * loops / 1000 / nr_cpu }}"
metrics:
  - name: total_time_sec
    pattern: Total time. ([\d.]+) \[sec\]
    unit: s
    better: lower
