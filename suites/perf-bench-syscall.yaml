about: perf bench syscall makes one system call in a loop.
package: linux-perf
params:
  op: {kind: name, default: basic}
  loop: {kind: count, default: 10000000}
run: perf bench syscall {{ op }} --loop {{ loop }}
time: "{{ 1 + loop / 5000000 }}"
skip: ^Unknown benchmark
metrics:
  - name: "{{ call }}.ops_per_sec"
    pattern: (?s)^# Executed \d+ (?<call>\w+)\(\) calls.*?^ *(\d+) ops/sec
    unit: ops/s
    better: higher
