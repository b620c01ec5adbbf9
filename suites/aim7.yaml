about: aim7 has many simulated users run a mix of small jobs at once, and counts the jobs per minute.
home: multitask
programs: [sh, sync, cat]
params:
  test: {kind: name, required: true}
  load: count
  nr_task: tasks
sysctls:
  kernel.sem: 500 32000 128 512
write:
  workfile: |
    FILESIZE: 1M
    POOLSIZE: 10M
    10 {{ test }}
  config: |
    {{ directories | join('\n') }}
# A test that names one of its mixes gets that in place of the single job.
prepare: sh -c 'for mix in workfile.$0 workfiles/workfile.$0; do [ ! -f $mix ] || cat $mix > workfile; done' {{ test }}
run: ./multitask -t
# The machine's name, its configuration, one round, and the same load from first to last.
input: |
  slowhound
  {{ test }}
  1
  {{ nr_task or load or nr_cpu }}
  2
  {{ nr_task or load or nr_cpu }}
  1
time: 300
fail: Failed to execute
metrics:
  - name: jobs-per-min
    pattern: ^ *\d+ +([\d.]+) +\d+ +[\d.]+ +[\d.]+ +[\d.]+ +\w
    unit: jobs/min
    better: higher
    headline: true
  - name: jti
    pattern: ^ *\d+ +[\d.]+ +(\d+) +[\d.]+ +[\d.]+ +[\d.]+ +\w
    unit: index
    better: higher
  - name: real
    pattern: ^ *\d+ +[\d.]+ +\d+ +[\d.]+ +([\d.]+) +[\d.]+ +\w
    unit: s
    better: lower
  - name: cpu
    pattern: ^ *\d+ +[\d.]+ +\d+ +[\d.]+ +[\d.]+ +([\d.]+) +\w
    unit: s
    better: lower
