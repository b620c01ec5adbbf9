about: STREAM measures the memory's bandwidth, in four loops over large arrays.
home: stream.c
programs: [gcc, cc1, as, collect2, ld]
search: [/usr/lib/gcc/*/*, /usr/libexec/gcc/*/*]
# The arrays' size is compiled in, so a guest needs the C library's headers and what a program is linked with.
files: [/usr/include/*.h, /usr/include/*-linux-gnu, /usr/include/linux, /usr/include/asm*, /usr/lib/gcc/*/*/include, /usr/lib/gcc/*/*/*.o,
  /usr/lib/gcc/*/*/libg*, /usr/lib*/*/*crt*.o, /usr/lib*/*/libc.a, /usr/lib*/*/lib*pthread.a, /usr/lib*/*/libdl.a]
params:
  nr_threads: {kind: tasks, default: 100%}
  array_size: {kind: count, default: 10000000}
  omp: {kind: flag, default: true}
  loop: {kind: count, default: 100}
  iterations: {kind: count, default: 1}
environment: {OMP_NUM_THREADS: "{{ nr_threads }}", GCC_EXEC_PREFIX: /usr/lib/gcc/}
prepare: >-
  gcc -O -static -fno-use-linker-plugin {{ '-mcmodel=medium' if array_size > 80000000 else '' }} {{ '-fopenmp' if omp else '' }}
  -DSTREAM_ARRAY_SIZE={{ array_size }} -DNTIMES={{ loop }} stream.c -o stream
run: ./stream
repeat: "{{ iterations }}"
time: "{{ 1 + array_size * loop / 100000000 }}"
fail: Failed Validation
metrics:
  - name: "{{ kind | lower }}_bandwidth_MBps"
    pattern: '^(?<kind>Copy|Scale|Add|Triad): +([\d.]+)\s'
    unit: MB/s
    better: higher
