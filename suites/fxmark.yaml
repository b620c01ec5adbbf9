about: fxmark repeats one file system operation on many cores at once, to show how it scales.
programs: [fxmark, sh, mkdir, sync, stat, fallocate]
params:
  test: {kind: name, required: true}
  thread_nr: {kind: tasks, default: 100%}
  directio: {kind: [bufferedio, directio], default: bufferedio}
  duration: {kind: time, default: 50s}
  media: [hdd, ssd, nvme, mem]
  fstype: [ext4, ext4_no_jnl, ext3, ext2, xfs, btrfs, f2fs, tmpfs]
  blksize: {kind: size, default: 100M}
  blkcount: {kind: count, default: 10}
setup:
  disk: "{% if media and fstype | default('') != 'tmpfs' %}{{ {'hdd': '1HDD', 'ssd': '1SSD', 'nvme': '1SSD', 'mem': '1BRD_4G'}[media] }}{% endif %}"
  fs: "{% if fstype %}{{ fstype | replace('_no_jnl', '') }}{% endif %}"
  mkfs: "{% if fstype | default('') == 'ext4_no_jnl' %}-O ^has_journal{% endif %}"
unsupported: "{% if test is startingwith('dbench') or test is startingwith('filebench') %}{{ test }} is another benchmark, which has its own suite{% endif %}"
# These first fill the file system, so only blksize times blkcount of it is left free.
prepare: |
  {% if fstype and test in ['DWTL', 'MWUL', 'MWUM'] %}
  sh -c 'spare=$(($(stat -f -c "%a * %S" .) - {{ blksize * blkcount }})); [ $spare -le 0 ] || fallocate -l $spare filler'
  {% endif %}
run: >-
  fxmark --type {{ test }} --ncore {{ thread_nr }} --nbg 0 --duration {{ duration }}
  --directio {{ 1 if directio == 'directio' else 0 }} --root .
time: "{{ duration }}"
metrics:
  - name: "{{ cores }}.works/sec"
    pattern: ^(?<cores>\d+) [\d.]+ [\d.]+ ([\d.]+)\s
    unit: works/s
    better: higher
