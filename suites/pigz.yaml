about: pigz compresses a stream in parallel threads, which loads the scheduler and futexes.
package: pigz
programs: [pigz, sh, seq, wc]
params:
  nr_threads: {kind: tasks, default: 100%}
  blocksize: {kind: size, default: 128K}
  size: {kind: size, default: 64M}
  runtime: {kind: time, default: 300s}
# The same text every time: consecutive numbers, of eight bytes a line up to 64M.
prepare: sh -c 'seq 1000000 {{ 999999 + size // 8 }} > numbers'
run: sh -c 'pigz --stdout --blocksize {{ blocksize // 1024 }} --processes {{ nr_threads }} < numbers > /dev/null && wc -c numbers'
repeat: "{{ runtime }}s"
time: "{{ 1 + size / 20000000 }}"
space: "{{ size }}"
metrics:
  - name: throughput
    pattern: ^(\d+) numbers
    value: "{{ value / seconds }}"
    unit: B/s
    better: higher
