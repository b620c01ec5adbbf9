# A lab on one host. It watches mainline and a subsystem's tree, and tests what that subsystem's
# list is sent. Put your own addresses in place of example.org; `slowhound doctor` checks the rest.

public_url: https://perf.example.org
proxied: true               # a web server passes that address on to 127.0.0.1:8080
disk_limit: 200G

trees:
  - name: mainline
    url: https://git.kernel.org/pub/scm/linux/kernel/git/torvalds/linux.git
    upstream: true
    visibility: public
    jobs: [smoke, memory]
    machines: [qemu-counted, big-guest]
    mail_to: [perf@example.org]

  - name: mm
    url: https://git.kernel.org/pub/scm/linux/kernel/git/akpm/mm.git
    branches: [mm-stable, mm-unstable]
    releases: false
    schedule: "0 */4 * * *"
    budget: 6h
    jobs: [memory]
    machines: [big-guest]
    mail_to: [perf@example.org]

mail:
  from: slowhound <slowhound@example.org>
  owner: lab@example.org
  smtp: smtp://127.0.0.1:25
  send: moderated           # `slowhound outbox` shows what waits

submissions:
  allow_urls: ["https://git.kernel.org/pub/scm/*"]
  lists:
    - name: mm
      url: https://lore.kernel.org/linux-mm
      paths: [mm/]
      mail_to: [perf@example.org]
