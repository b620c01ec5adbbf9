# This lab's settings. Every key has a default; relative paths start here.

# database: postgres://lab@db/slowhound   # default: SQLite under state/
# objects: s3://bucket/lab                # or a directory; for workers on other hosts
# pools: {rack: [node1, node2]}           # like machines
# min_effect: 1%                          # smaller changes are never reported
# max_boots: 60                           # for one comparison, both sides counted
# disk_limit: 100G                        # for state/; old kernels and logs go first
# listen: 127.0.0.1:8080                  # the pages and the API; or none
# builders: 1                             # kernels that are built at once

# build:                    # a tree or a machine may override any of it
#   config: small           # or server, a make target such as defconfig, or a file
#   compiler: gcc           # or clang, gcc-13, clang-17, a path

# programs:
#   will-it-scale: /opt/will-it-scale

# trees:
#   - name: mainline
#     url: https://git.kernel.org/pub/scm/linux/kernel/git/torvalds/linux.git
#     upstream: true
#     branches: [master]
#     deny_branches: ["wip/*"]
#     max_age: 30d
#     budget: 8h              # machine time in a day
#     schedule: "*/15 * * * *"
#     jobs: [smoke]
#     machines: [qemu-counted]
#     mail_to: [perf@example.org]

# mail:
#   from: slowhound <slowhound@example.org>
#   owner: lab@example.org        # hears of sick machines
#   smtp: smtp://127.0.0.1:2525   # unset: mail stays in the outbox
#   send: moderated               # or automatic
#   inbox: Maildir                # replies are read from here
#   authserv_id: mx.example.org   # the mail server whose DKIM results are believed
#   allow: ["*@kernel.org"]       # who may give commands

# submissions:
#   allow_urls: ["https://git.kernel.org/*"]
