SEED ?= 1
IS_ARM64 = $(filter arm64 aarch64,$(or $(ARCH),$(shell uname -m)))
SIMULATE = cargo bench --locked --profile simulation -p slowhound-planner --bench

# Ubuntu's /usr/bin/perf is a script that wants the running kernel's tools, which a guest cannot use.
export PATH := $(addsuffix :,$(lastword $(sort $(wildcard /usr/lib/linux-tools/*))))$(PATH)

.PHONY: demo test lint trials fuzz conformance deb bench bench-engine bench-year bench-push bench-serving bench-reading bench-limits bench-hosts

# LINUX=path uses that tree instead of the distribution's linux-source package.
# SHARING=1 plants a counter that all CPUs write, and ARCH=arm64 builds and boots that.
demo:
	scripts/install-packages kernel $(if $(LINUX),,source) $(if $(IS_ARM64),arm64)
	$(if $(if $(IS_ARM64),,$(SHARING)),PATH="$$(dirname "$$(scripts/fetch-test-qemu)"):$$PATH") \
	cargo run --release --locked -- demo --seed $(SEED) $(if $(LINUX),--linux "$(LINUX)") $(if $(SHARING),--sharing) $(if $(ARCH),--arch $(ARCH))

test:
	scripts/install-packages test arm64
	scripts/fetch-test-kernels stock arm64
	scripts/fetch-test-qemu
	scripts/install-test-peers
	scripts/install-test-s3
	cargo test --locked

lint:
	scripts/install-packages lint
	cargo fmt --check
	cargo check --locked
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck .ci/run scripts/* tests/cli/support/*.sh benches/push/*.sh deploy/debian/p*

# What is too long for `make test`: real kernel builds, and whole comparisons of stock kernels.
trials:
	scripts/install-packages kernel source test arm64 clang package image
	scripts/fetch-test-kernels stock newer arm64 arm64-newer
	scripts/fetch-test-qemu
	scripts/install-test-peers schemathesis
	scripts/install-test-gitea
	cargo test --locked --test cli -- --ignored --test-threads 1 --nocapture --skip conformance::
	scripts/try-arm64-host

# Damaged input for every reader, with new seeds, for FUZZ_SECONDS each and in 4 GiB of address space.
fuzz:
	cargo test --locked -p slowhound --lib --no-run
	ulimit -v 4194304 && FUZZ_SECONDS=$(or $(FUZZ_SECONDS),180) \
		cargo test --locked -p slowhound --lib -- --show-output bad_input::

deb:
	scripts/install-packages package arm64
	cargo build --release --locked
	scripts/build-deb target/release/slowhound target

# Other people's files in DATA=directory against their known answers; see docs/contributing.md.
conformance:
	OUTSIDE_DATA="$(abspath $(DATA))" cargo test --locked --test cli -- --ignored conformance::

# The tables of docs/benchmark.md. DATA=directory adds what needs real graphs and real noise.
bench: bench-engine bench-year

bench-engine:
	$(SIMULATE) engine -- $(if $(DATA),--data "$(DATA)") $(ARGS)

bench-year:
	$(SIMULATE) year -- $(ARGS)

# PARTS picks among the seeds 1 to 4, ordinary, commands, harmless, counting and boots.
bench-push:
	scripts/install-packages kernel source
	cargo bench --locked --bench push -- $(PARTS)

bench-serving:
	cargo bench --locked --bench serving

bench-limits:
	scripts/install-packages bench
	cargo bench --locked --bench limits

bench-reading:
	scripts/install-packages bench
	cargo bench --locked --bench serving -- reading

# 200 simulated machines for MINUTES=15. PROFILE=dev spares the release build.
bench-hosts:
	scripts/install-packages test
	cargo bench --locked --profile $(or $(PROFILE),bench) --bench hosts -- $(MINUTES)
