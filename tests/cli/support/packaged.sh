#!/bin/bash
# Runs as root in a Debian guest, and does what docs/installing.md says. /srv has the package, a lab
# with a scripted build and machine, and a repository with a slow commit.
set -Eeuo pipefail
exec >/dev/console 2>&1
trap 'echo "failed: $BASH_COMMAND"; journalctl --no-pager -n 60 -u "slowhound-*"' ERR
lab=/var/lib/slowhound/lab

as_lab() { runuser -u slowhound -- "$@"; }
in_lab() { as_lab slowhound --lab $lab "$@"; }
await() {
    for _ in {1..200}; do
        "$@" && return
        sleep 3
    done
    return 1
}
has_finding() { in_lab findings list --json | grep -q '"commit": "'; }

# The service that runs QEMU, while a command of the lab's user waits for the boot.
guests_owner() {
    in_lab run /srv/vmlinuz --job smoke --case micro-200ms-pipe --machine nested --boots 1 --json >/tmp/run &
    await pgrep qemu-system >/dev/null
    ps -o unit= -p "$(pgrep -n qemu-system)"
    wait $!
    grep -q micro.pipe.ops_per_sec /tmp/run
}

dpkg --install /srv/slowhound_*.deb
man -w slowhound slowhound-bisect slowhound.yaml
bash -c '. /usr/share/bash-completion/completions/slowhound && complete -p slowhound'
systemd-analyze verify slowhound-serve.service slowhound-worker.service
systemd-analyze security --no-pager slowhound-serve.service | tail -1

cp /boot/vmlinuz-* /srv/vmlinuz
cp -r /srv/lab/. $lab
printf 'kind: qemu\ntimeout: 20m\nmemory: 256M\n' >$lab/machines/nested.yaml
echo 'untrusted: true' >>$lab/machines/scripted.yaml
cat >>$lab/slowhound.yaml <<END
submissions: {jobs: [quick], machines: [scripted]}
trees: [{name: linux, url: /srv/repo, upstream: true, releases: false, jobs: [quick], machines: [scripted]}]
END
chown -R slowhound: $lab /srv/repo /srv/vmlinuz
cd /srv/repo
as_lab git checkout -q -b topic
as_lab sh -c 'echo 40 >cost/topic && git add cost && git -c user.name=A -c user.email=a@example.org commit -qm topic'
as_lab git format-patch --stdout --base=master master >/srv/mbox

systemctl start slowhound-serve
await has_finding
echo "culprit: $(in_lab findings list --json | grep -m1 '"commit": "' | cut -d'"' -f4)"
curl -fsS http://127.0.0.1:8080/findings/1 >/dev/null
systemctl reload slowhound-serve

submit() { in_lab submit --mbox /srv/mbox --wait --json | grep '"outcome": "regression"'; }
submit
[[ $(guests_owner) == slowhound-serve.service ]]
systemctl stop slowhound-serve
[[ $(systemctl show -P Result slowhound-serve) == success ]]

printf 'SERVE_OPTIONS=--no-workers\nWORKER_OPTIONS=--builder --machine scripted --machine nested\n' >/etc/default/slowhound
systemctl start slowhound-serve slowhound-worker
sed -i 's/^+40$/+50/' /srv/mbox
submit
[[ $(guests_owner) == slowhound-worker.service ]]

dpkg --purge slowhound
[[ -z $(pgrep -u slowhound) && -s $lab/state/slowhound.db ]]
echo "every step passed"
