about: pts runs an installed profile of the Phoronix Test Suite, and reports its average.
keys: [pts, phoronix-test-suite]
installed: true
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
environment: {PTS_SILENT_MODE: 1, NO_COLOR: 1}
run: >-
  sh -c 'export PHP_INI_SCAN_DIR="$PHP_INI_SCAN_DIR:$PWD";
  php -r "exit((int) (ini_get(\"allow_url_fopen\") !== \"Off\"));" &&
  exec phoronix-test-suite run "$0"' '{{ test }}'
# The profile's prompts, and then whether to save the result.
input: |
  {% for option in [option_a, option_b, option_c, option_d, option_e, option_f] if option %}{{ option }}
  {% endfor %}n
time: 600
skip: is not installed|[Ii]nvalid [Aa]rgument
metrics:
  - name: "{{ test }}.{{ options | trim(' [].') | replace(': ', '_') | replace(' ', '_') or 0 }}.{{ unit | lower | replace(' ', '_') | replace('/', '_') }}"
    pattern: (?s)^ +\w+/(?<test>[\w.-]+?)(?:-[\d.]+)?(?<options> \[[^\n]*\]|)\n +Test \d+ of.*?^ +Average. ([\d.]+) (?<unit>[^\n]*\S) *\n
    unit: "{{ unit }}"
    # Its output has no direction, so times and other costs are known by their units.
    better: >-
      {% set words = unit | lower | replace('/', ' per ') | split %}
      {{ 'lower' if words[0] in ['seconds', 'sec', 'secs', 's', 'minutes', 'milliseconds', 'ms', 'microseconds',
      'us', 'usec', 'nanoseconds', 'ns', 'cycles', 'clocks', 'watts'] else 'higher' }}
