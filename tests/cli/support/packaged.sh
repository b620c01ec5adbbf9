#!/bin/bash
# Runs as root in a Debian guest, and does what docs/installing.md says. /srv has the package, a lab
# with a scripted build and machine, and a repository with a slow commit.
set -Eeuo pipefail
exec >/dev/console 2>&1
trap 'echo "failed: $BASH_COMMAND"; journalctl --no-pager -n 60 -u "slowhound-*"
      find $lab/state/boots -name "console*" -size +1k -exec tail -n 30 {} +' ERR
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
has_guests_sample() { in_lab export --format csv | grep micro.pipe.ops_per_sec; }
guests_service() {
    await pgrep -f 'qemu-system.* -kernel' >/tmp/guest
    ps -o unit= -p "$(tail -1 /tmp/guest)"
}

dpkg --install /srv/slowhound_*.deb
man -w slowhound slowhound-bisect slowhound.yaml
bash -c '. /usr/share/bash-completion/completions/slowhound && complete -p slowhound'
systemd-analyze verify slowhound-serve.service slowhound-worker.service
systemd-analyze security --no-pager slowhound-serve.service | tail -1

cp /boot/vmlinuz-* /srv/vmlinuz
cp -r /srv/lab/. $lab
cat >$lab/machines/nested.yaml <<'END'
kind: qemu
timeout: 20m
memory: 256M
build: {sandbox: false, command: '(cat /srv/vmlinuz; echo $SLOWHOUND_COMMIT) >"$SLOWHOUND_IMAGE"'}
END
echo 'untrusted: true' >>$lab/machines/scripted.yaml
cat >>$lab/slowhound.yaml <<END
submissions: {jobs: [quick], machines: [scripted]}
trees:
- {name: linux, url: /srv/repo, upstream: true, releases: false, jobs: [quick], machines: [scripted]}
END
chown -R slowhound: $lab /srv/repo /srv/vmlinuz
cd /srv/repo
as_lab git checkout -q -b topic
as_lab sh -c 'echo 40 >cost/topic && git add cost && git -c user.name=A -c user.email=a@example.org commit -qm topic'
as_lab git format-patch --stdout --base=master master >/srv/mbox

systemctl start slowhound-serve
await has_finding
echo "culprit: $(in_lab findings list --json | grep -m1 '"commit": "' | cut -d'"' -f4)"
curl -fsS -H "Authorization: Bearer $(in_lab tokens add reader)" http://127.0.0.1:8080/findings/1 >/dev/null

submit() { in_lab submit --mbox /srv/mbox --wait --json | grep '"outcome": "regression"'; }
submit

echo '{runtime: 200ms, micro: {test: pipe}}' >$lab/jobs/pipe.yaml
echo '- {name: guest, url: /srv/repo, releases: false, jobs: [pipe], machines: [nested]}' >>$lab/slowhound.yaml
systemctl reload slowhound-serve
[[ $(guests_service) == slowhound-serve.service ]]
await has_guests_sample
systemctl stop slowhound-serve
sed -i '/name: guest/d' $lab/slowhound.yaml
[[ $(systemctl show -P Result slowhound-serve) == success ]]

printf 'SERVE_OPTIONS=--no-workers\nWORKER_OPTIONS=--builder --machine scripted --machine nested\n' >/etc/default/slowhound
systemctl start slowhound-serve slowhound-worker
sed -i 's/^+40$/+50/' /srv/mbox
submit
in_lab run /srv/vmlinuz --job pipe --machine nested --boots 1 --json >/tmp/run &
[[ $(guests_service) == slowhound-worker.service ]]
wait $!
grep -q micro.pipe.ops_per_sec /tmp/run

dpkg --purge slowhound
[[ -z $(pgrep -u slowhound || true) && -s $lab/state/slowhound.db ]]
echo "every step passed"
