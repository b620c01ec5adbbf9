# For .gitlab-ci.yml. The runner needs slowhound, and what `slowhound doctor` lists for building
# kernels and for QEMU.
slowhound:
  tags: [slowhound]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  cache:
    key: slowhound
    paths: [.slowhound]
    when: always
  script:
    - slowhound submit "$CI_MERGE_REQUEST_DIFF_BASE_SHA..HEAD" --lab .slowhound --job smoke --wait --check -o slowhound.xml
  # Something was not covered or not decided.
  allow_failure:
    exit_codes: 4
  artifacts:
    when: always
    reports:
      junit: slowhound.xml
