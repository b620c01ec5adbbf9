about: sysbench has threads read, write and sync a set of files.
package: sysbench
params:
  nr_threads: {kind: tasks, default: 1}
  period: {kind: time, default: 600s}
  rwmode: {kind: [seqwr, seqrewr, seqrd, rndrd, rndwr, rndrw], default: rndrw}
  iomode: {kind: [sync, async, mmap], default: sync}
  size: {kind: size, default: 128G}
  filenum: {kind: word, default: 128}
time: "{{ period }}"
space: "{{ size }}"
prepare: sysbench fileio --file-total-size={{ size }} --file-num={{ filenum | trim('f') }} --verbosity=1 prepare
run: >-
  sysbench fileio --threads={{ nr_threads }} --time={{ period }} --file-test-mode={{ rwmode }} --file-io-mode={{ iomode }}
  --file-total-size={{ size }} --file-num={{ filenum | trim('f') }} run
metrics:
  - name: "{{ kind }}_operations/s"
    pattern: '^ +(?<kind>read|write|fsync)(?:s/s: +|: +IOPS=)([1-9][\d.]*|0\.\d*[1-9]\d*)\s'
    unit: ops/s
    better: higher
