about: unixbench repeats one classic Unix task, such as a pipe, an exec or a shell script, and counts the rounds.
home: Run
programs: [perl, sh, env, "true", cat, date, grep, od, rm, sort, tee, wc, uname, pwd, getconf, mkdir]
files:
  - /usr/lib/*/perl-base
  - /usr/lib/*/perl/*/Time
  - /usr/lib/*/perl/*/auto/Time
  - /usr/share/perl/*/FindBin.pm
  - /usr/share/perl/*/File/Path.pm
params:
  test: {kind: name, required: true}
  nr_task: {kind: tasks, default: 1}
  runtime: {kind: time, default: 300s}
# Your copy must be built already.
environment: {MAKE: "true"}
# A round takes ten seconds for most tests, and a minute for the shell's.
run: ./Run {{ test }} -c {{ nr_task }} -i {{ 1 if test == 'shell8' else [runtime // 10, 1] | max }}
time: "{{ runtime + 60 }}"
metrics:
  - name: throughput
    pattern: ([\d.]+) (?<unit>\w+) +\([\d.]+ s, \d+ samples\)
    unit: "{{ unit }}"
    better: higher
    headline: true
  - name: score
    pattern: ^System Benchmarks Index Score.* ([\d.]+)\n
    unit: index
    better: higher
