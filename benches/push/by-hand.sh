#!/usr/bin/env bash
# What a careful developer would write: git bisect run, incremental make, and QEMU.
# It runs in a checkout. CLOCK is counted or ordinary, TEST names the slow workload, INITRAMFS
# holds it, and BOOTS is the number of boots for each step.
set -euo pipefail

image=.out/arch/x86/boot/bzImage

build() {
    KBUILD_BUILD_TIMESTAMP='Thu Jan  1 00:00:00 UTC 2026' KBUILD_BUILD_VERSION=1 CCACHE_BASEDIR=$PWD \
        CCACHE_NAMESPACE=slowhound make -s "-j$(nproc)" O=.out CC='ccache gcc' LOCALVERSION= \
        "KCFLAGS=-fdebug-prefix-map=$PWD=/linux" "KAFLAGS=-fdebug-prefix-map=$PWD=/linux" bzImage >&2
}

# The guest is the one that slowhound's `qemu-counted` has, with or without its clock.
boot() {
    local counting=() arguments='console=ttyS0 earlyprintk=serial reboot=t panic=-1 oops=panic norandmaps'
    if [[ $CLOCK == counted ]]; then
        counting=(-icount 'shift=4,sleep=off' -rtc 'base=2026-01-01,clock=vm')
        arguments+=' tsc=reliable tsc_early_khz=1000000'
    fi
    qemu-system-x86_64 -accel tcg -M pc -cpu max,-erms,-fsrm -m 1G "${counting[@]}" -nodefaults \
        -display none -nic none -no-reboot -serial "file:$INITRAMFS.console" -serial null \
        -kernel "$1" -initrd "$INITRAMFS" -append "$arguments -- micro $TEST process 1 200"
}

rate() {
    boot "$1"
    sed -n 's/^micro .* ops=\([0-9]*\) nanoseconds=\([0-9]*\) end.*/\1 \2/p' "$INITRAMFS.console" |
        awk '{ printf "%d\n", 1e9 * $1 / $2 }' | grep .
}

median_rate() {
    for _ in $(seq "$BOOTS"); do rate "$1"; done | sort -n | sed -n "$(((BOOTS + 1) / 2))p"
}

step() {
    build || exit 125
    (($(median_rate $image) > $1))
}

# The good end's image is at hand, as it is in a lab. Prints the culprit.
bisect() {
    local good=$1 good_image=$2 bad=$3
    git checkout -q --detach "$bad"
    build
    local threshold=$((($(median_rate "$good_image") + $(median_rate $image)) / 2))
    git bisect start "$bad" "$good" >&2
    git bisect run "$0" step $threshold >&2
    git rev-parse refs/bisect/bad
    git bisect reset >&2
}

"$@"
