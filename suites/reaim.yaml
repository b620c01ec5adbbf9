about: reaim has many simulated users run a mix of small jobs at once, and counts the jobs per minute.
home: reaim
programs: [sh, sync, cp]
params:
  test: {kind: name, required: true}
  nr_task: {kind: tasks, default: 100%}
  nr_job: {kind: count, default: 100}
  iterations: count
  runtime: {kind: time, default: 300s}
write:
  reaim.config: |
    FILESIZE 10k
    POOLSIZE 1m
    DISKDIR {{ directories[0] }}
  workfile: |
    10 {{ test }}
# A test is one of its mixes, or else one kind of job.
prepare: sh -c '! test -f data/workfile.{{ test }} || cp data/workfile.{{ test }} workfile'
run: ./reaim -s{{ nr_task }} -e{{ nr_task }} -i{{ nr_task }} -fworkfile -r1 -c./reaim.config -j{{ nr_job }}
repeat: "{{ iterations or runtime ~ 's' }}"
time: 30
metrics:
  - name: jobs_per_min
    pattern: &row ^\d+ +[\d.]+ +[\d.]+ +[\d.]+ +([\d.]+) +[\d.]+ +[\d.]+ +[\d.]+ +\d+
    unit: jobs/min
    better: higher
    headline: true
  - name: max_jobs_per_min
    pattern: *row
    combine: max
    unit: jobs/min
    better: higher
