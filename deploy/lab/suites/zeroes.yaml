about: dd reads zeroes from the kernel, which clears the reader's pages.
package: coreutils
params:
  block: {kind: size, default: 4K}
run: dd if=/dev/zero of=/dev/null bs={{ block }} count={{ 268435456 // block }}
time: 1
metrics:
  - name: throughput
    pattern: ^(\d+) bytes .* copied
    value: "{{ value / seconds }}"
    unit: B/s
    better: higher
