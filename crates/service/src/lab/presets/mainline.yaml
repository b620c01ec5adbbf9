# A lab for mainline, linux-next and the stable series. `slowhound manual settings` lists every key.

trees:
  - name: mainline
    url: $URL
    branches: [$BRANCH]
    upstream: true
    budget: 8h                   # machine time in a day
    jobs: [smoke, paths]
    machines: [qemu-counted]
    # mail_to: [perf@example.org]

  - name: next
    url: https://git.kernel.org/pub/scm/linux/kernel/git/next/linux-next.git
    schedule: "0 */6 * * *"
    budget: 8h
    jobs: [smoke, paths]
    machines: [qemu-counted]

  - name: stable
    url: https://git.kernel.org/pub/scm/linux/kernel/git/stable/linux.git
    branches: ["linux-*.y"]
    deny_branches: ["linux-2.*", "linux-3.*", "linux-4.*", "linux-5.*"]
    max_age: 14d                 # passes over the series that have ended
    schedule: "0 */6 * * *"
    budget: 6h
    jobs: [smoke]
    machines: [qemu-counted]

# mail:                          # without it, reports wait in `slowhound outbox`
#   from: slowhound <slowhound@example.org>
#   smtp: smtp://127.0.0.1:25
