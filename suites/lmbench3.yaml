about: lmbench measures the latency or the bandwidth of one basic operation.
# Its directory under bin/.
home: lat_syscall
programs: [sh, dd, sleep, mkdir, cat]
params:
  test:
    kind: [SYSCALL, SELECT, PROC, PAGEFAULT, FILE, MMAP, CTX, PIPE, UNIX, UDP, TCP, CONNECT, BCOPY, OPS, lat_mem_rd, bw_mem]
    required: true
  nr_threads: {kind: tasks, default: 1}
  nr_parallelism: count
  mode: [development]
  standalone: flag
  test_memory_size: {kind: word, default: 64M}
  size: {kind: word, default: 128}
  stride: {kind: count, default: 128}
  op: {kind: name, default: rd}
write:
  run.sh: |
    set -e
    {% set tasks = nr_parallelism or nr_threads %}
    {% set megabytes = memory * (test_memory_size[:-1] | int) // 100 // 1048576 if test_memory_size is endingwith('%') else test_memory_size | upper | trim('MGB') | int * (1024 if 'G' in test_memory_size | upper else 1) %}
    P="-P {{ tasks }}" each={{ [[megabytes, 10240] | min // tasks // 2, 1] | max }}
    # Gives a line of bare numbers a name: NAME FIELD UNIT COMMAND...
    named() {
      name=$1 field=$2 unit=$3; shift 3
      "$@" > lines 2>&1
      while read -r line; do [ -z "$line" ] || last=$line; done < lines
      set -- $last; shift $((field - 1)); echo "$name: $1 $unit"
    }
    served() { ./$1 -s; sleep 1; ./$1 $2 127.0.0.1; ./$1 -S 127.0.0.1; }
    case {{ test }} in
      SYSCALL) for call in null read write; do ./lat_syscall $P $call; done
               for call in stat fstat open; do ./lat_syscall $P $call run.sh; done ;;
      SELECT) ./lat_select -n 100 $P file ;;
      PROC) ./lat_proc $P fork ;;
      PAGEFAULT) dd if=/dev/zero of=file bs=1M count=$each status=none; ./lat_pagefault $P file ;;
      MMAP) dd if=/dev/zero of=file bs=1M count=$each status=none; named 'Map and unmap' 2 microseconds ./lat_mmap $P ${each}m file ;;
      FILE) mkdir files; named 'Creations' 3 per_second ./lat_fs $P -s 1k files ;;
      CTX) named 'Context switch' 2 microseconds ./lat_ctx $P -s 0 2 ;;
      PIPE) ./lat_pipe $P; ./bw_pipe $P ;;
      UNIX) ./lat_unix $P; ./bw_unix $P ;;
      UDP) served lat_udp "$P" ;;
      TCP) served lat_tcp "$P" ;;
      CONNECT) served lat_connect ;;
      BCOPY) named 'Copy' 2 MB/sec ./bw_mem $P ${each}m bcopy ;;
      OPS) ./lat_ops $P ;;
      lat_mem_rd) named 'Load' 2 nanoseconds ./lat_mem_rd $P {{ size }} {{ stride }} ;;
      bw_mem) named {{ op }} 2 MB/sec ./bw_mem $P {{ size }} {{ op }} ;;
    esac
# Otherwise each program first calibrates its clock, which takes up to a minute.
environment: {ENOUGH: 100000, TIMING_O: 0, LOOP_O: 0}
run: sh run.sh
time: 120
metrics:
  - name: "{{ what | lower | replace(' ', '_') | replace('/', '_') | replace(\"'\", '') }}.{{ unit | replace('/', '_') }}"
    pattern: '^(?<what>[A-Za-z][^:\n]*?)(?: (?:using|to|on) (?:127.0.0.1|file))?: ([1-9][\d.]*|0\.\d*[1-9]\d*) (?<unit>microseconds|nanoseconds|MB/sec|per_second)\n'
    unit: "{{ unit }}"
    better: "{{ 'lower' if unit is endingwith('seconds') else 'higher' }}"
