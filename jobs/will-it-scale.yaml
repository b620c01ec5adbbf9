# Needs your own copy of will-it-scale, on PATH or named under `programs:`.
suite: will-it-scale
runtime: 8s
nr_task: 100%

will-it-scale:
  mode: [process, thread]
  test: [getppid1, open1, futex3, context_switch1]
