about: pgbench runs short transactions against PostgreSQL over loopback, and counts them per second.
package: postgresql
programs: [pgbench, postgres, initdb, pg_isready, sh, locale]
search: [/usr/lib/postgresql/*/bin]
files:
  - /usr/share/postgresql/*/postgres.bki
  - /usr/share/postgresql/*/*.s*
  - /usr/share/postgresql/*/sql_features.txt
  - /usr/share/postgresql/*/timezonesets
  - /usr/share/postgresql/*/tsearch_data
  - /usr/share/postgresql/*/extension/plpgsql*
  - /usr/share/zoneinfo/UT*
libraries:
  - /usr/lib/postgresql/*/lib/plpgsql.so
  - /usr/lib/postgresql/*/lib/dict_snowball.so
params:
  nr_task: {kind: tasks, default: 50%}
  scale_factor: {kind: count, default: 1}
  mode: {kind: [tpcb-like, simple-update, select-only], default: tpcb-like}
  runtime: {kind: time, default: 300s}
# PostgreSQL refuses to run as root.
unprivileged: true
environment: {TZ: UTC, PGHOST: 127.0.0.1, PGPORT: 15432, PGUSER: bench, PGDATABASE: postgres}
prepare: initdb --pgdata data --username bench --auth trust --no-locale --no-sync
serve: postgres -D data -h 127.0.0.1 -p 15432 -k '' -c jit=off -c max_connections={{ nr_task + 10 }}
port: 15432
# It listens before it is ready.
load: |
  sh -c 'until pg_isready --quiet; do :; done'
  pgbench --initialize --quiet --scale {{ scale_factor }}
run: pgbench --no-vacuum --builtin {{ mode }} --client {{ nr_task }} --jobs {{ nr_task }} --time {{ runtime }}
time: "{{ runtime }}"
space: "{{ (64 + 32 * scale_factor) * 1048576 }}"
metrics:
  - name: tps
    pattern: ^tps = ([\d.]+) \((?:without|excluding)
    unit: transactions/s
    better: higher
    headline: true
  - name: latency_ms
    pattern: ^latency average = ([\d.]+) ms
    unit: ms
    better: lower
