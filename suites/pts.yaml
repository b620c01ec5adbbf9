about: pts runs an installed profile of the Phoronix Test Suite, and reports the average of each of its results.
keys: [pts, phoronix-test-suite]
installed: true
programs: [sh, phoronix-test-suite, php, bash, awk, basename, cat, chmod, cp, cut, date, df, dirname, echo, env, expr, find,
  grep, head, ln, ls, mkdir, mktemp, mv, nproc, readlink, realpath, rm, sed, seq, sleep, sort, sync, tail, tar, tee, tr, uname, wc]
# A guest gets PHP, the suite, and this one profile as the host has installed it.
files:
  - /usr/*share/phoronix-test-suite
  - /etc/php*
  - /usr/lib*/php/*/*.so
  - /usr/share/zoneinfo/UT*
  - /var/lib/phoronix-test-suite/*/*/{{ test | split('/') | last }}*
  - ~/.phoronix-test-suite/*/*/{{ test | split('/') | last }}*
params:
  test: {kind: words, required: true}
  option_a: words
  option_b: words
  option_c: words
  option_d: words
  option_e: words
  option_f: words
  debug: unsupported
# With this setting the suite turns all of its network code off, so nothing can be uploaded.
write:
  offline.ini: |
    allow_url_fopen = "Off"
  run.sh: |
    export PHP_INI_SCAN_DIR="$PHP_INI_SCAN_DIR:$PWD"
    php -r 'exit((int) (ini_get("allow_url_fopen") !== "Off"));' || exit
    {% if is_guest %}
    mkdir -p /var/lib /etc
    for own in /root/.phoronix-test-suite /home/*/.phoronix-test-suite; do
      [ -e /var/lib/phoronix-test-suite ] || [ ! -d "$own" ] || ln -s "$own" /var/lib/phoronix-test-suite
    done
    {% endif %}
    export TEST_RESULTS_NAME="slowhound$$" TEST_RESULTS_IDENTIFIER=slowhound TEST_RESULTS_DESCRIPTION=slowhound
    phoronix-test-suite run "$1" || exit
    # Only the saved result says which way is better.
    for own in /var/lib/phoronix-test-suite ~/.phoronix-test-suite; do
      [ ! -d "$own/test-results/$TEST_RESULTS_NAME" ] || { cat "$own/test-results/$TEST_RESULTS_NAME/composite.xml"; rm -r "$own/test-results/$TEST_RESULTS_NAME"; }
    done
environment: {PTS_SILENT_MODE: 1, NO_COLOR: 1}
run: sh run.sh '{{ test }}'
# The profile's prompts, and then whether to show or upload the result.
input: |
  {% for option in [option_a, option_b, option_c, option_d, option_e, option_f] if option %}{{ option }}
  {% endfor %}n
  n
  n
time: 600
skip: is not installed|[Ii]nvalid [Aa]rgument
metrics:
  - name: "{{ test }}.{{ options | string | trim(' .') | replace(': ', '_') | replace(' ', '_') or 0 }}.{{ unit | lower | replace(' ', '_') | replace('/', '_') }}"
    pattern: >-
      (?x)<Identifier>\w+/(?<test>[\w.-]+?)(?:-[\d.]+)?</Identifier> (?:\s*<(?:Title|AppVersion|Arguments)\b.*)*
      \s*<Description/?>(?<options>[^<\n]*).* \s*<Scale>(?<unit>[^<]+)</Scale> \s*<Proportion>(?<way>[HL]IB)</Proportion>
      \s*<DisplayFormat>BAR_GRAPH.* \s*<Data> \s*<Entry> \s*<Identifier>.* \s*<Value>([\d.]+)</Value>
    unit: "{{ unit }}"
    better: "{{ 'lower' if way == 'LIB' else 'higher' }}"
