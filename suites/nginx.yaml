about: nginx serves one small file to wrk over loopback, which loads TCP, epoll and sendfile.
package: wrk
programs: [nginx, wrk]
params:
  nr_threads: {kind: tasks, default: 50%}
  connections: {kind: count, default: 16}
  filesize: {kind: size, default: 1k}
  runtime: {kind: time, default: 60s}
write:
  page.html: "{{ 'x' * filesize }}"
  nginx.conf: |
    user root root;
    daemon off;
    pid nginx.pid;
    worker_processes {{ nr_threads }};
    events { worker_connections {{ 64 + connections * nr_threads }}; }
    http {
      access_log off;
      sendfile on;
      {% for kind in ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'] %}
      {{ kind }}_temp_path temporary;
      {% endfor %}
      server { listen 127.0.0.1:18080; root .; }
    }
serve: nginx -p . -c nginx.conf -e stderr
port: 18080
run: >-
  wrk --threads {{ nr_threads }} --connections {{ connections * nr_threads }} --duration {{ runtime }}s
  --timeout 60s http://127.0.0.1:18080/page.html
time: "{{ runtime }}"
fail: Non-2xx or 3xx responses|Socket errors
metrics:
  - name: requests_per_sec
    pattern: ^Requests/sec. +([\d.]+)\n
    unit: requests/s
    better: higher
