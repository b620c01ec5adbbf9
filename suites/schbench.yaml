about: schbench has message threads wake workers, and measures the requests' rate and their wake-up latency.
params:
  message_threads: {kind: tasks, default: 2}
  worker_threads: {kind: tasks, default: 16}
  runtime: {kind: time, default: 300s}
  iterations: {kind: count, default: 1}
  intervaltime_s: count
  worker_threads_by_instance: unsupported
# Its reports in between are left out, since only the last is of the whole run.
run: schbench -m {{ message_threads }} -t {{ worker_threads }} -r {{ runtime }} -i {{ runtime + 60 }}
repeat: "{{ iterations }}"
time: "{{ runtime }}"
metrics:
  - name: average_rps
    pattern: '^average rps: ([\d.]+)\n'
    unit: requests/s
    better: higher
    headline: true
  - name: "{{ kind | lower }}_latency_99%_us"
    pattern: '^(?<kind>Wakeup|Request) Latencies .*\n(?:.*th: .*\n)*?.* 99.0th: (\d+)\s'
    unit: us
    better: lower
