about: sqlite commits one small row after another, which loads file locks, writes and fsync.
package: sqlite3
params:
  transactions: {kind: count, default: 2500}
  journal_mode: {kind: [delete, wal], default: delete}
run: sqlite3 -bail rows.db
input: |
  PRAGMA journal_mode = {{ journal_mode }};
  DROP TABLE IF EXISTS rows;
  CREATE TABLE rows (id INTEGER PRIMARY KEY, body BLOB);
  {{ 'INSERT INTO rows (body) VALUES (zeroblob(100));\n' * transactions }}
  SELECT count(*) || ' rows' FROM rows;
time: "{{ 1 + transactions / 200 }}"
metrics:
  - name: transactions_per_sec
    pattern: ^(\d+) rows
    value: "{{ value / seconds }}"
    unit: transactions/s
    better: higher
