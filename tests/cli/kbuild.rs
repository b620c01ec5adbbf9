//! How make is driven, on a small Makefile that answers to kbuild's targets.
//! `trials` does the same on real Linux.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Lab, Ran, SCRIPTED, assert_has, assert_says, files, list, processes_of, stdout_of, write,
};

/// Options that `Kconfig` does not list are dropped, as kconfig drops them.
const MAKEFILE: &str = "\
defconfig:
\techo CONFIG_BASE=y > $(O)/.config
olddefconfig:
\tgrep -Ff Kconfig $(O)/.config > $(O)/kept; mv $(O)/kept $(O)/.config; echo configured >> $(O)/made
$(O)/%.o: %.c
\t$(CC) -c $< -o $@ && echo $< >> $(O)/made
bzImage: $(O)/a.o $(O)/b.o
\tmkdir -p $(O)/arch/x86/boot; touch $(O)/System.map
\t(echo 1000; echo $(FLAVOUR) $(KBUILD_BUILD_USER) $$STRAY; cat $(O)/.config $(O)/made) > $(O)/arch/x86/boot/bzImage
";

/// An object is its source and the header, and records both as kbuild does.
const WITH_HEADERS: &str = "\
defconfig olddefconfig:
\ttouch $(O)/.config
$(O)/%.o: %.c all.h
\tcat $^ > $@; echo 'deps := ../$< ../all.h' > $(O)/.$*.o.cmd
bzImage: $(patsubst %,$(O)/%.o,$(or $(file <objects),a b))
\tmkdir -p $(O)/arch/x86/boot; touch $(O)/System.map
\t(echo 1000; cat $^) > $(O)/arch/x86/boot/bzImage
";

/// As a machine's key: it leaves the image that it boots in `booted`.
const SHOWING: &str = "boot: cp \"$SLOWHOUND_IMAGE\" booted";

fn lab_with(build: &str) -> Lab {
    let lab = Lab::scripted_in("lab");
    lab.write("slowhound.yaml", &format!("build: {build}\n"));
    for (name, text) in [
        ("Makefile", MAKEFILE),
        ("Kconfig", "BASE\nEXTRA\n"),
        ("a.c", "int a;\n"),
        ("b.c", "int b;\n"),
    ] {
        lab.repository.commit_file(name, name, text);
    }
    lab
}

/// What the stand-in put into the image: variables, the config, and all that was ever made.
fn image_of_head(lab: &Lab) -> String {
    lab.add_machine("showing", SHOWING);
    let mut run = lab.command("run HEAD --job quick --machine showing");
    stdout_of(run.env("STRAY", "from the environment"));
    lab.lines_of("booted")[1..].join(" | ")
}

/// As `Lab::serve`, but a Makefile cannot write to the lab, so its builds are counted in the log.
fn serve(lab: &Lab) -> (Value, usize, usize) {
    let (before, ran) = (lab.lines_of("runs").len(), lab.run("serve --once --json"));
    let builds = ran.stderr.lines().filter(|line| line.contains("built ") && line.contains(" in "));
    (ran.json_with_status(0), builds.count(), lab.lines_of("runs").len() - before)
}

#[test]
fn builds_are_incremental_and_reconfigure_only_when_they_must() {
    let lab = lab_with("{config: defconfig, fragments: [CONFIG_EXTRA=y], make: {FLAVOUR: plain}}");
    let first = image_of_head(&lab);
    assert!(
        first.starts_with("plain slowhound | CONFIG_BASE=y | CONFIG_EXTRA=y | configured | "),
        "{first}"
    );
    lab.repository.commit_file("b", "b.c", "int b = 1;\n");
    assert_eq!(image_of_head(&lab), format!("{first} | b.c"));
    lab.repository.commit_file("k", "Kconfig", "BASE\nEXTRA\nNEW\n");
    assert_eq!(image_of_head(&lab), format!("{first} | b.c | configured"));
}

/// As in Linux, what wraps the kernel has the same source whenever the kernel has the same size.
#[test]
fn ccache_never_gives_a_commit_the_image_of_another() {
    let lab = lab_with("{config: defconfig}");
    let wrapping = "\
\t$(CC) -Wp,-MMD,$(O)/wrapper.d -c wrapper.S -o $(O)/wrapper.o
\t$(CC) -Wp,-MMD,$(O)/inline.d -c -o $(O)/inline.o inline.c
\tstrings $(O)/wrapper.o $(O)/inline.o | grep kernel >> $(O)/arch/x86/boot/bzImage
";
    lab.repository.commit_file("wrap", "Makefile", &format!("{MAKEFILE}{wrapping}"));
    lab.repository.commit_file("wrap", "wrapper.S", ".data\n.incbin \"payload\"\n");
    lab.repository.commit_file("wrap", "inline.c", r#"asm(".data\n.incbin \"payload\"");"#);
    lab.write("state/ccache/slowhound/ccache.conf", "depend_mode = true\n");
    for payload in ["kernel one", "kernel two"] {
        lab.repository.commit_file(payload, "payload", &format!("{payload}\n"));
        assert_has(&image_of_head(&lab), &format!("{payload} | {payload}"));
    }
    let stored = fs::read_dir(lab.root.join("state/ccache/slowhound")).unwrap().count();
    assert!(stored > 1, "ccache was not used; run scripts/install-packages test");
}

#[test]
fn a_whole_config_may_lose_options_but_a_fragment_may_not() {
    let lab = lab_with("{config: whole}");
    lab.write("whole", "# Automatically generated file\nCONFIG_EXTRA=y\nCONFIG_GONE=y\n");
    assert!(image_of_head(&lab).starts_with("slowhound | CONFIG_EXTRA=y | configured"));

    lab.write("slowhound.yaml", "build: {config: defconfig, fragments: [mine.config]}\n");
    lab.write("mine.config", "CONFIG_EXTRA=y\nCONFIG_GONE=y\n");
    let message = lab.error(2, &format!("compare HEAD HEAD {SCRIPTED}"));
    assert_has(&message, "CONFIG_GONE=y (from mine.config)");
    assert!(!message.contains("EXTRA"));
}

#[test]
fn a_machine_overrides_the_labs_settings_and_gets_kernels_of_its_own() {
    let lab = lab_with("{config: defconfig, make: {FLAVOUR: plain}}");
    image_of_head(&lab);
    lab.add_machine("other", &format!("{SHOWING}\nbuild: {{make: {{FLAVOUR: spicy}}}}"));
    assert_eq!(lab.json("run HEAD --job quick --machine other")["builds"], 1);
    assert_eq!(lab.lines_of("booted")[1], "spicy slowhound");
}

#[test]
fn a_compilers_complaint_is_shown() {
    let lab = lab_with("{config: defconfig}");
    lab.repository.commit_file("b", "b.c", "int b = missing;\n");
    let failure = lab.json(&format!("compare HEAD~ HEAD {SCRIPTED}"))["failures"][0].take();
    assert_eq!((&failure["side"], &failure["kind"]), (&json!("head"), &json!("build")));
    assert_says(&failure["excerpt"], "b.c:1:9: error: 'missing' undeclared");
}

#[test]
fn a_sandbox_starts_from_the_trusted_build_and_knows_what_was_not_compiled() {
    let lab = lab_with("{config: defconfig}");
    let listing = "\techo 'deps := ../a.c ../b.c' > $(O)/.a.o.cmd\n";
    let base = lab.repository.commit_file("list", "Makefile", &format!("{MAKEFILE}{listing}"));
    let trusted = image_of_head(&lab);
    lab.repository.commit_file("b", "b.c", "int b = 1;\n");
    lab.repository.commit_file("c", "c.c", "int c;\n");
    lab.file("../mbox", &lab.repository.series(&base, &format!("--base={base}")).concat());
    lab.repository.git(&["reset", "--hard", &base]);

    lab.write("machines/open.yaml", "kind: command\nboot: tail -n +2 \"$SLOWHOUND_IMAGE\" | xargs >> images\nrun: ./lab-run\nuntrusted: true\n");
    let answer = lab.json("submit --mbox ../mbox --job quick --machine open --wait");
    assert_eq!(answer["outcome"], "not-covered");
    assert_eq!(answer["not_covered"][0]["patch"], "2/2");
    assert_eq!(list(&answer["not_covered"]).len(), 1);
    // Only the changed file was compiled again, and not on the trusted bench.
    let before = trusted.replace(" | ", " ");
    assert_eq!(
        BTreeSet::from_iter(lab.lines_of("images")),
        [before.clone(), format!("{before} b.c")].into()
    );
    lab.repository.commit_file("a", "a.c", "int a = 1;\n");
    assert_eq!(image_of_head(&lab), format!("{trusted} | a.c"));
}

#[test]
fn a_push_that_changes_nothing_compiled_costs_no_boot_and_mostly_no_build() {
    let lab = lab_with("{config: defconfig}");
    let makefile = "\
defconfig olddefconfig:
\ttouch $(O)/.config
bzImage:
\tmkdir -p $(O)/arch/x86/boot; touch $(O)/System.map; echo 'deps := ../a.c' > $(O)/.a.o.cmd
\tgrep -v // a.c > $(O)/arch/x86/boot/bzImage
";
    lab.repository.commit_file("make", "Makefile", makefile);
    lab.repository.commit_file("a", "a.c", "1000\n");
    lab.repository.tag("v1.1");
    let tree = "{name: main, url: ../repo, jobs: [quick], machines: [scripted], releases: false}";
    let settings = format!("build: {{config: defconfig, layouts: false}}\ntrees: [{tree}]\n");
    lab.write("slowhound.yaml", &settings);
    let cost_of = |name: &str, text: &str| {
        lab.repository.commit_file(name, name, text);
        let (answer, builds, runs) = serve(&lab);
        assert_eq!(answer["tickets"][0]["outcome"], "done", "{answer}");
        (builds, runs)
    };
    assert_eq!(cost_of("a.c", "1000\nharmless\n"), (2, 1 + 4));
    assert_eq!(cost_of("Documentation/a.rst", "words\n"), (0, 0));
    assert_eq!(cost_of("b.c", "int unused;\n"), (0, 0));
    assert_eq!(cost_of("new.h", "int may_hide_another;\n"), (1, 0));
    assert_eq!(cost_of("a.c", "1000\nharmless\n// a comment\n"), (1, 0));
    assert_eq!(cost_of("a.c", "1000\n"), (1, 0));

    let answer = lab.json(&format!("bisect v1.1 master {SCRIPTED}"));
    assert_eq!(answer["outcome"], "not-reproduced");
    assert_eq!(answer["builds"], 0);
    assert_eq!(answer["boots"], 0);
    let answer = lab.json(&format!("submit v1.1..master {SCRIPTED} --wait"));
    assert_eq!(answer["outcome"], "not-covered");
    assert_eq!(lab.lines_of("runs").len(), 5);

    // Whichever of its neighbours is built, the slow commit does not pass for it.
    let slow = lab.repository.commit_file("slow", "a.c", "1050\n");
    for number in 0..6 {
        lab.repository.commit_file("b", "b.c", &format!("int unused = {number};\n"));
    }
    let (answer, builds, _) = serve(&lab);
    assert_eq!((&answer["requests"][0]["culprits"][0]["commit"], builds), (&json!(slow), 2));
}

#[test]
fn a_build_starts_from_the_saved_objects_that_are_nearest_and_misses_no_change() {
    let lab = lab_with("{config: defconfig}");
    lab.repository.commit_file("make", "Makefile", WITH_HEADERS);
    let build = |name: &str, text: &str| {
        lab.repository.commit_file(name, name, &format!("{text}\n"));
        let image = image_of_head(&lab);
        let log = &files(&lab.root, "state/build/*/build.log")[0];
        (image, fs::read_to_string(log).unwrap().matches("echo 'deps").count())
    };
    assert_eq!(build("all.h", "old"), ("int a; | old | int b; | old".into(), 2));
    assert_eq!(build("all.h", "new"), ("int a; | new | int b; | new".into(), 2));
    // The checkout does not touch `b.c` between these two, and the saved `b.o` is out of date.
    assert_eq!(build("b.c", "other b"), ("int a; | new | other b | new".into(), 1));
    assert_eq!(build("all.h", "old"), ("int a; | old | other b | old".into(), 1));
    lab.repository.commit_file("header", "all.h", "new\n");
    assert_eq!(build("a.c", "other a"), ("other a | new | other b | new".into(), 1));
}

#[test]
fn an_object_that_a_saved_directory_did_not_use_is_not_taken_for_fresh() {
    let lab = lab_with("{config: defconfig}");
    lab.repository.commit_file("make", "Makefile", WITH_HEADERS);
    let build = |files: &[(&str, &str)]| {
        files.iter().for_each(|(name, text)| _ = lab.repository.commit_file(name, name, text));
        image_of_head(&lab)
    };
    build(&[("all.h", "one\n"), ("objects", "a b")]);
    // `b.o` stays behind with the first header in it, and is saved so.
    build(&[("all.h", "two\n"), ("objects", "a")]);
    build(&[("all.h", "three\n")]);
    assert_eq!(build(&[("all.h", "two\n"), ("objects", "a b")]), "int a; | two | int b; | two");
}

#[test]
fn a_compiler_that_reads_c23_by_itself_is_given_the_standard_of_older_kernels() {
    let lab = lab_with("{config: defconfig, compiler: ./modern}");
    // As GCC does from 15.
    let modern = "case \"$*\" in *-dM*) echo '#define __STDC_VERSION__ 202311L'; exit;; \
                  *-std=*|--version) ;; *) echo 'a.c:1:1: error: two or more data types'; exit 1;; esac";
    lab.script("modern", &format!("{modern}\nexec gcc \"$@\""));
    assert_has(&image_of_head(&lab), "a.c");
}

#[test]
fn a_makefile_sees_neither_the_home_directory_nor_the_lab_nor_its_environment() {
    let lab = lab_with("{config: defconfig}");
    let home = lab.scratch.path().join("home");
    let secrets = [home.join(".ssh/key"), lab.root.join("password")];
    secrets.iter().for_each(|file| write(file, "hunter2\n"));
    let [key, password] = secrets.map(|it| it.display().to_string());
    let prying = format!(
        "\t(echo pried; cat {key} {password} /proc/*/environ; true) | tr '\\0' ' ' >> $(O)/arch/x86/boot/bzImage\n"
    );
    lab.repository.commit_file("pry", "Makefile", &format!("{MAKEFILE}{prying}"));
    lab.add_machine("showing", SHOWING);
    let mut run = lab.command("run HEAD --job quick --machine showing --json");
    Ran::of(run.env("HOME", home).env("PASSWORD", "hunter2")).json_with_status(0);

    let image = lab.lines_of("booted").concat();
    assert_has(&image, "pried");
    assert_has(&image, "HOME=/tmp");
    assert!(!image.contains("hunter2"), "{image}");
}

#[test]
fn a_build_that_passes_a_cap_is_ended_and_blames_no_commit() {
    for (cap, recipe) in [
        (
            "max_memory: 32M",
            "for n in 1 2 3 4; do perl -e '$$a = \"x\" x 12e6; sleep 600' & done; wait",
        ),
        ("max_processes: 20", "for n in $$(seq 30); do sleep 600 & done; wait"),
        ("max_disk: 8M", "for n in 1 2 3; do head -c 6M /dev/zero > /tmp/$$n; done; sleep 600"),
        (
            "max_disk: 8M",
            "for n in 1 2 3; do head -c 6M /dev/zero > $(CCACHE_DIR)/$$n; done; sleep 600",
        ),
    ] {
        let lab = lab_with(&format!("{{config: defconfig, {cap}}}"));
        lab.repository.commit_file("grow", "Makefile", &format!("{MAKEFILE}\t{recipe}\n"));
        let key = cap.split(':').next().unwrap();
        assert_has(&lab.error(3, &format!("run HEAD {SCRIPTED}")), &format!("than `build.{key}`"));
        assert_eq!((lab.findings(), processes_of(&lab)), (Vec::new(), Vec::new()));
    }
}
