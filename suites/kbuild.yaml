about: kbuild times a parallel build of Debian's Linux source.
keys: [kbuild, setup-kbuild]
package: linux-source
installed: true
programs: [make, gcc, cc1, as, collect2, ld, ar, nm, objcopy, objdump, readelf, strip, flex, bison, m4, bc, perl, sh, bash, awk,
  basename, cat, cmp, cp, cut, date, diff, dirname, echo, env, expr, false, find, getconf, grep, gzip, head, ln, ls, mkdir, mktemp, mv,
  printf, pwd, realpath, rm, sed, seq, sha1sum, sort, tail, tar, touch, tr, true, uname, uniq, wc, xargs, xz]
search: [/usr/lib/gcc/*/*, /usr/libexec/gcc/*/*]
files: [/usr/src/linux-source-*.tar.xz, /usr/include, /usr/share/bison*, /usr/lib/gcc/*/*/include, /usr/lib/gcc/*/*/*.o,
  /usr/lib/gcc/*/*/libgcc*, /usr/lib/gcc/*/*/liblto*, /usr/lib*/*/*crt*.o, /usr/lib*/*/libc_nonshared.a, /usr/lib*/*/libpthread*.a, /usr/lib*/*/libc.so*, /lib*/*/libc.so*,
  /usr/lib*/*/libgcc_s.so*, /usr/lib*/*/libelf.so*, /usr/lib*/*/libcrypto.so*, /usr/lib*/*/perl-base]
params:
  nr_task: {kind: tasks, default: 100%}
  runtime: {kind: time, default: 300s}
  build_kconfig: {kind: name, default: defconfig}
  target: {kind: words, default: vmlinux}
unsupported: "{% if '=' in target or '..' in target or '(' in target %}`target` must be one of make's targets{% endif %}"
environment: {GCC_EXEC_PREFIX: /usr/lib/gcc/, KBUILD_BUILD_USER: slowhound, KBUILD_BUILD_HOST: slowhound}
prepare: |
  sh -c 'for last in /usr/src/linux-source-*.tar.xz; do true; done; mkdir linux && tar -xf "$last" -C linux --strip-components=1'
  make --silent -C linux O=../start {{ build_kconfig }}
run: sh -c 'rm -rf build && cp -a start build && make --silent -C linux O=../build --jobs {{ nr_task }} "{{ target }}"'
repeat: "{{ runtime }}s"
time: "{{ (30000 if build_kconfig is startingwith('all') and build_kconfig != 'allnoconfig' else 2000) / [nr_task, nr_cpu] | min }}"
space: "{{ 2 * 1024 ** 3 }}"
metrics:
  - name: buildtime_per_iteration
    value: "{{ seconds }}"
    unit: s
    better: lower
