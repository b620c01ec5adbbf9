about: fsmark has threads create and sync many files of one size, and counts the files per second.
package: fsmark
params:
  nr_threads: {kind: tasks, default: 100%}
  test_size: {kind: size, required: true}
  filesize: {kind: size, default: 4k}
  nr_directories: count
  nr_files_per_directory: count
  iterations: {kind: count, default: 1}
  sync_method:
    kind: [NoSync, fsyncBeforeClose, syncFsync, PostReverseFsync, syncPostReverseFsync, PostFsync, syncPostFsync]
    default: fsyncBeforeClose
programs: [fs_mark]
# fs_mark takes at most 64 threads and a million files, and a file fills at least a block.
run: >-
  {% set threads = [nr_threads, 64] | min %}
  {% set files = [1, [test_size // [filesize, 4096] | max // threads // iterations, 1000000] | min] | max %}
  fs_mark {% for thread in range(threads) %}-d {{ directories[thread % directories | length] }}/{{ thread }} {% endfor %}
  {% if nr_files_per_directory %}
  -D {{ [nr_directories or files // nr_files_per_directory, 2] | max }} -N {{ nr_files_per_directory }}
  {% endif %}
  -n {{ files }} -L {{ iterations }} -s {{ filesize }}
  -S {{ {'NoSync': 0, 'fsyncBeforeClose': 1, 'syncFsync': 2, 'PostReverseFsync': 3,
  'syncPostReverseFsync': 4, 'PostFsync': 5, 'syncPostFsync': 6}[sync_method] }}
time: "{{ 1 + test_size / [filesize, 4096] | max / 1000 + test_size / 200000000 }}"
space: "{{ test_size }}"
metrics:
  - name: files_per_sec
    pattern: ^ *\d+ +\d+ +\d+ +([\d.]+) +\d+\n
    unit: files/s
    better: higher
    headline: true
  - name: app_overhead
    pattern: ^ *\d+ +\d+ +\d+ +[\d.]+ +(\d+)\n
    unit: us
    better: lower
