about: fxmark repeats one file system operation on many cores at once, to show how it scales.
programs: [fxmark, sh, mkdir, sync]
params:
  test: {kind: name, required: true}
  thread_nr: {kind: tasks, default: 100%}
  directio: {kind: [bufferedio, directio], default: bufferedio}
  duration: {kind: time, default: 50s}
  media: unsupported
  fstype: unsupported
  blksize: unsupported
  blkcount: unsupported
run: >-
  fxmark --type {{ test }} --ncore {{ thread_nr }} --nbg 0 --duration {{ duration }}
  --directio {{ 1 if directio == 'directio' else 0 }} --root .
time: "{{ duration }}"
metrics:
  - name: "{{ cores }}.works/sec"
    pattern: ^(?<cores>\d+) [\d.]+ [\d.]+ ([\d.]+)\s
    unit: works/s
    better: higher
