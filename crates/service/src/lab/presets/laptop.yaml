# A lab on a laptop. It tests each commit that you make, and needs neither root nor KVM.
# `slowhound manual settings` lists every key.

disk_limit: 20G

trees:
  - name: mine
    url: $URL
    branches: [$BRANCH]
    releases: false
    budget: 2h                   # machine time in a day
    jobs: [smoke]
    machines: [qemu-counted]
    # mail_to: [me@example.org]

# mail:                          # without it, reports wait in `slowhound outbox`
#   from: slowhound <slowhound@example.org>
#   smtp: smtp://127.0.0.1:25
