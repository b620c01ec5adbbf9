about: Filebench plays a workload from its library, such as a mail or a web server's use of files.
keys: [filebench, filebench-setup]
files: [/usr/share*/filebench, /usr/lib*/filebench, /usr/local/share*/filebench, /usr/local/lib*/filebench]
programs: [filebench, sh, sed, grep, rm, mkdir]
params:
  test: {kind: word, required: true}
  runtime: time
# Its processes share memory at one address.
sysctls: {kernel.randomize_va_space: 0}
# A workload keeps its own time unless `runtime` is given, and one that has none gets a minute.
# Some still have `cached`, which Filebench 1.5 refuses.
prepare: >-
  sh -c 'for own in /usr/share /usr/local/share; do [ ! -d $own/filebench ] || all=$own/filebench/workloads; done;
  mkdir files && sed -e "s/,cached=[^,]*//" -e "s|^set .dir=.*|set \$dir=$PWD/files|" {% if runtime %}-e "/^run/d"{% endif %} "$all/$0" > workload &&
  { grep -q "^run" workload || printf "\nrun {{ runtime or 60 }}\n" >> workload; }' {{ test }}
run: filebench -f workload
time: "{{ runtime or 120 }}"
fail: syntax error
metrics:
  - name: sum_operations/s
    pattern: 'IO Summary: +\d+ ops,? +([\d.]+) ops/s'
    unit: ops/s
    better: higher
    headline: true
  - name: sum_bytes_mb/s
    pattern: 'IO Summary:.* ([\d.]+)mb/s'
    unit: MB/s
    better: higher
  - name: sum_time_ms/op
    pattern: 'IO Summary:.* ([\d.]+)ms/op'
    unit: ms
    better: lower
