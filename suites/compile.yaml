about: compile times a parallel make of many small C files, which loads fork, exec and page faults.
package: gcc
programs: [make, gcc, cc1, as, sh]
search: [/usr/lib/gcc/*/*, /usr/libexec/gcc/*/*]
params:
  nr_task: {kind: tasks, default: 100%}
  nr_files: {kind: count, default: 200}
write:
  unit.c: |
    {% for number in range(8) %}
    long sum_{{ number }}(const long *values, int count)
    {
      long sum = UNIT;
      for (int i = 0; i < count; i++)
        sum += values[i] * {{ number + 3 }} ^ sum >> 1;
      return sum;
    }
    {% endfor %}
  Makefile: |
    all: {% for number in range(nr_files) %}{{ number }}.o {% endfor %}
    %.o: unit.c ; gcc -O1 -nostdinc -DUNIT=$* -c unit.c -o $@
run: make --silent --no-builtin-rules --always-make --jobs {{ nr_task }}
time: "{{ 1 + 0.05 * nr_files / [nr_task, nr_cpu] | min }}"
metrics:
  - name: seconds
    value: "{{ seconds }}"
    unit: s
    better: lower
