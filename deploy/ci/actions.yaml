# For .github/workflows/ or .gitea/workflows/. The runner needs slowhound, and what `slowhound doctor`
# lists for building kernels and for QEMU.
name: performance
on: pull_request
permissions:
  contents: read

jobs:
  slowhound:
    runs-on: slowhound
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: ~/slowhound-lab
          key: slowhound-${{ github.event.pull_request.base.sha }}
          restore-keys: slowhound-
      - env:
          BASE: ${{ github.event.pull_request.base.sha }}
        # The status 4 says that something was not covered or not decided.
        run: |
          slowhound submit "$BASE..HEAD" --lab ~/slowhound-lab --job smoke --wait --check \
            --format markdown >> "$GITHUB_STEP_SUMMARY" || [ $? = 4 ]
