database: sqlite:state/other.db
objects: {url: "s3://perf/lab", endpoint: "https://s3.example.org:9000", region: eu-1}
pools: {guests: [qemu]}
lease: 90s
min_effect: 1.5%
max_boots: 80
builders: 2
disk_limit: 50G
listen: 127.0.0.1:8081
requests_per_minute: 600
public_url: https://perf.example.org/lab/
screening: {time: 20m, runtime: 10s}
health: {every: 2d, tolerance: 4%}
build: {config: server, fragments: [CONFIG_HZ=250], make: {KCFLAGS: -O2}, timeout: 2h}
trees:
- name: mainline
  url: https://git.example.org/linux.git
  upstream: true
  schedule: "5,20-40/10 */2 1-28 2-11 1-5"
  max_age: 30d
  budget: 8h
  machines: [guests]
  mail_to: ["Perf <perf@example.org>"]
- {name: next, url: /srv/next.git, branches: ["for-*"], base: "mainline:master", schedule: "0 3 29 2 *"}
mail:
  from: slowhound <bot@example.org>
  smtp: smtp://bot:secret@mail.example.org:587
  daily_cap: 20
  allow: ["*@example.org"]
submissions:
  allow_urls: ["https://git.example.org:8443/pub/*"]
  lists: [{name: mm, url: "https://lore.example.org/mm", paths: [mm/]}]
