# A lab for a subsystem's tree. `slowhound manual settings` lists every key.

trees:
  - name: mainline               # for its release tags, and to see what is merged
    url: https://git.kernel.org/pub/scm/linux/kernel/git/torvalds/linux.git
    upstream: true
    budget: 2h                   # machine time in a day
    jobs: [smoke]
    machines: [qemu-counted]

  - name: subsystem
    url: $URL
    branches: [$BRANCH]
    budget: 12h
    jobs: [smoke, paths]         # `slowhound jobs cover PATH` shows which cases run your code
    machines: [qemu-counted]
    # mail_to: [perf@example.org]

submissions:
  jobs: [smoke, paths]
  allow_urls: ["https://git.kernel.org/pub/scm/*"]
  # patchwork:
  #   - {name: netdev, url: "https://patchwork.kernel.org", project: netdevbpf, token_file: token}

# mail:                          # without it, reports wait in `slowhound outbox`
#   from: slowhound <slowhound@example.org>
#   smtp: smtp://127.0.0.1:25
