about: perf bench mem times memcpy and memset, in the C library's and the kernel's versions.
package: linux-perf
params:
  op: {kind: [memcpy, memset], required: true}
  function: {kind: name, default: default}
  size: {kind: size, default: 1M}
  nr_loops: {kind: count, default: 1}
run: perf bench mem {{ op }} --function {{ function }} --size {{ size }} --nr_loops {{ nr_loops }}
time: "{{ 1 + size * nr_loops / 1000000000 }}"
metrics:
  - name: "{{ op }}.{{ function }}.GB_per_sec"
    pattern: (?s)function '(?<function>[\w-]+)' [^\n]*?(?<op>memcpy|memset).*?([\d.]+) (?<scale>[KMG])B/sec
    value: "{{ value / {'K': 1048576, 'M': 1024, 'G': 1}[scale] }}"
    unit: GB/s
    better: higher
