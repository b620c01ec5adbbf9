//! arm64 guests on this host.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::linux::{ANCHOR, on_demo_branch, watched};
use crate::support::profiles::{assert_adds_up_to_the_clock, function};
use crate::support::watching::column;
use crate::support::{Lab, Ran, assert_has, cache, kernel, list, stdout_of};

const ON_ARM64: &str = "--job j --machine qemu-arm64";

fn lab_with(job: &str) -> Lab {
    let lab = Lab::bare();
    lab.write("jobs/j.yaml", job);
    lab
}

fn packed_by(program: &str) -> Vec<u8> {
    let image = cache().join("test-kernels/arm64");
    Command::new(program).args(["-1", "-c"]).arg(image).output().unwrap().stdout
}

/// With the header of `CONFIG_EFI_ZBOOT`, and without its code.
fn in_zboot(payload: &[u8]) -> Vec<u8> {
    let mut header =
        [&b"MZ\0\0zimg"[..], &512_u32.to_le_bytes(), &(payload.len() as u32).to_le_bytes()]
            .concat();
    header.resize(512, 0);
    [&header, payload, b"a signature"].concat()
}

#[test]
fn a_stock_kernel_boots_and_its_counts_have_callers_and_add_up_to_the_clock() {
    let lab = lab_with(
        "runtime: 100ms\nmicro: {test: [null_syscall, context_switch, fork, access, epoll_wait]}\n",
    );
    let answer = lab.json(&format!("run {} {ON_ARM64} --profile", kernel("arm64")));
    assert_has(answer["machine"]["description"].as_str().unwrap(), "arm64");
    let [syscall, switch, _, _, _] = list(&answer["profiles"]) else { panic!("{answer}") };
    let callers = |profile, name| function(profile, name)["callers"].to_string();
    assert_has(&callers(syscall, "__task_pid_nr_ns"), r#"["__arm64_sys_getppid","invoke_syscall""#);
    // The chain outlasts the switch to another task and back.
    assert_has(&callers(switch, "__schedule"), r#"["schedule","#);
    assert_adds_up_to_the_clock(&answer);
}

#[test]
fn packed_images_are_the_kernel_that_they_hold() {
    let lab = lab_with("runtime: 20ms\nmicro: {test: null_syscall}\n");
    let paths = ["Image.gz", "vmlinuz.efi"].map(|it| lab.repository.path.join(it));
    fs::write(&paths[0], packed_by("gzip")).unwrap();
    fs::write(&paths[1], in_zboot(&packed_by("zstd"))).unwrap();
    let answer =
        lab.json(&format!("compare Image.gz vmlinuz.efi {ON_ARM64} --max-boots 2 --profile=off"));
    let [result] = list(&answer["results"]) else { panic!("{answer}") };
    assert!(result["base"] == result["head"] && result["base"].as_f64() > Some(0.0), "{answer}");
}

#[test]
fn an_image_that_is_cut_short_is_refused_and_one_with_its_size_appended_is_not() {
    let lab = lab_with("micro: {test: null_syscall}\n");
    let refusal = |bytes: &[u8], machine: &str| {
        fs::write(lab.repository.path.join("k"), bytes).unwrap();
        lab.error(2, &format!("run k --job j --machine {machine}"))
    };
    let plain = |name: &str| fs::read(cache().join("test-kernels").join(name)).unwrap();
    let (arm64, x86_64, packed) = (plain("arm64"), plain("stock"), packed_by("zstd"));
    assert_has(&refusal(&arm64[..arm64.len() - 100_000], "qemu-arm64"), "k is cut short");
    assert_has(&refusal(&x86_64[..x86_64.len() - 10_000], "qemu-counted"), "k is cut short");
    for whole in [&packed, &in_zboot(&packed)] {
        assert_has(&refusal(&whole[..whole.len() - 1000], "qemu-arm64"), "cannot unpack k: zstd");
    }
    assert_has(&refusal(&in_zboot(&[0x1f, 0x8b, 8]), "qemu-arm64"), "cannot unpack k: gzip");
    assert_has(&refusal(&in_zboot(b"not packed"), "qemu-arm64"), "is not a Linux kernel image");
    let with_size = [&packed[..], &(arm64.len() as u32).to_le_bytes()].concat();
    assert_has(&refusal(&with_size, "qemu-counted"), "k is a kernel for arm64");
}

#[test]
fn what_is_for_another_architecture_is_refused_with_what_fits() {
    let lab = lab_with("hackbench:\n");
    let refusal = |status, line: String| lab.error(status, &line);
    let wrong = refusal(2, format!("run {} --job smoke", kernel("arm64")));
    assert_has(&wrong, "is a kernel for arm64, and the machine qemu-counted is x86_64");
    assert!(wrong.ends_with("use --machine qemu-arm64"), "{wrong}");
    let wrong = refusal(2, format!("run {} --job smoke --machine qemu-arm64", kernel("stock")));
    assert!(wrong.ends_with("use --machine qemu-counted"), "{wrong}");

    let line = format!("run {} {ON_ARM64}", kernel("arm64"));
    assert_has(&refusal(3, line.clone()), "slowhound programs fetch --arch arm64");
    fs::create_dir_all(lab.root.join("programs/arm64/usr/bin")).unwrap();
    fs::copy("/bin/true", lab.root.join("programs/arm64/usr/bin/hackbench")).unwrap();
    assert_has(&refusal(2, line), "is a program for x86_64, and not for arm64");

    lab.write("machines/odd.yaml", "kind: qemu\narch: arm\n");
    assert_has(&refusal(2, "run --job j --machine odd".into()), "unknown architecture `arm`");
    lab.write("machines/odd.yaml", "kind: local\narch: aarch64\n");
    assert_has(&refusal(2, "run --job j --machine odd".into()), "which is not arm64");
}

#[test]
fn a_program_runs_with_the_libraries_in_the_labs_directory_and_c_is_cross_compiled() {
    let lab = lab_with("own:\n");
    lab.write("suites/own.yaml", "about: Stands in\nrun: own\ntime: 1\nmetrics:\n- {name: rate, pattern: '^(\\d+)', unit: ops, better: higher}\n");
    let source = lab.file("own.c", "#include <stdio.h>\nint main(void) { puts(\"42\"); }\n");
    let root = lab.root.join("programs/arm64");
    ["own", "lib/aarch64-linux-gnu/private"]
        .iter()
        .for_each(|it| fs::create_dir_all(root.join(it)).unwrap());
    stdout_of(
        Command::new("aarch64-linux-gnu-gcc").arg(source).arg("-o").arg(root.join("own/own")),
    );
    for (name, directory) in [
        ("libc.so.6", "lib/aarch64-linux-gnu/private"),
        ("ld-linux-aarch64.so.1", "lib"),
        ("ld-linux-aarch64.so.1", "lib/aarch64-linux-gnu"),
    ] {
        fs::copy(format!("/usr/aarch64-linux-gnu/lib/{name}"), root.join(directory).join(name))
            .unwrap();
    }
    for what in ["--job j", "--program own.c --better higher"] {
        let answer = lab.json(&format!("run {} --machine qemu-arm64 {what}", kernel("arm64")));
        assert_eq!(answer["results"][0]["value"], 42.0, "{answer}");
    }
    assert_eq!(column(&lab.json("programs")["programs"], "arch"), ["arm64", "arm64"]);
}

#[test]
fn several_cpus_share_the_lines_of_one_file_on_the_distributions_qemu() {
    let cases = ["pread", "pread_common"].map(|it| format!("--case micro-thread-100%-100ms-{it}"));
    let line = format!("run {} --job sharing --machine qemu-arm64", kernel("arm64"));
    let answer = Lab::bare().json(&format!("{line} {}", cases.join(" ")));
    assert_has(answer["machine"]["description"].as_str().unwrap(), "arm64, 4 CPUs");
    let values = |metric: &str| {
        let own = list(&answer["results"]).iter().filter(|it| it["metric"] == metric);
        Vec::from_iter(own.map(|it| it["value"].as_f64().unwrap()))
    };
    let [own, common] = values("counted.line_transfers_per_op")[..] else { panic!("{answer}") };
    assert!(own < 0.5 && common > 1.0, "{answer}");
    // References to the file and to the page are taken and dropped.
    assert!(values("counted.atomics_per_op").iter().all(|it| (4.0..20.0).contains(it)), "{answer}");
}

#[test]
#[ignore = "builds Linux"]
fn the_demo_names_its_plant_in_a_cross_built_kernel() {
    let line = format!("demo --arch arm64 --json --dir '{}'", cache().join("demo").display());
    let answer = Ran::of(Lab::bare().command(&line).stderr(Stdio::inherit())).json_with_status(0);
    assert_eq!(answer["culprit"], answer["planted"]);
}

#[test]
#[ignore = "builds Linux"]
fn a_planted_counter_is_named() {
    let lab = on_demo_branch("arm64-1", "--arch arm64");
    lab.write(
        "jobs/pipes.yaml",
        "need_cpu: 2\nnr_task: 100%\nruntime: 50ms\nmicro: {test: pipe}\n",
    );
    let (base, source) = (lab.repository.head(), lab.repository.read("fs/pipe.c"));
    let plant =
        format!("\t{{ static atomic_long_t planted; atomic_long_inc(&planted); }}\n{ANCHOR}");
    lab.repository.commit_file("count", "fs/pipe.c", &source.replacen(ANCHOR, &plant, 1));
    let answer = watched(&lab, &format!("compare {base} HEAD --job pipes --machine qemu-arm64"));
    let line = &answer["explanations"][0]["profile"]["lines"][0];
    assert_eq!((&line["name"], &line["sharing"]), (&json!("planted"), &json!("true")), "{answer}");
    assert_eq!(column(&answer["results"], "verdict"), ["unchanged", "regression", "regression"]);
}

#[test]
#[ignore = "builds Linux"]
fn small_and_server_build_with_gcc_and_clang_and_boot() {
    let lab = on_demo_branch("arm64-1", "--arch arm64");
    for (config, compiler) in [("small", "clang"), ("server", "gcc"), ("server", "clang")] {
        let build = format!("build: {{config: {config}, compiler: {compiler}}}");
        lab.write(
            "machines/built.yaml",
            &format!("kind: qemu\narch: arm64\nclock: counted\n{build}\n"),
        );
        let answer = watched(&lab, "run HEAD --job smoke --machine built");
        assert_eq!(list(&answer["results"]).len(), 17, "{answer}");
    }
}

#[test]
#[ignore = "downloads packages, and needs a second stock kernel"]
fn two_of_debians_kernels_compare_under_its_benchmarks() {
    let lab = Lab::bare();
    watched(&lab, "programs fetch --arch arm64");
    for job in ["smoke", "hackbench", "stress-ng", "fio"] {
        let kernels = ["arm64", "arm64-newer"].map(kernel).join(" ");
        let answer = watched(
            &lab,
            &format!("compare {kernels} --job {job} --machine qemu-arm64 --max-boots 2"),
        );
        assert!(
            !list(&answer["results"]).is_empty() && list(&answer["failures"]).is_empty(),
            "{answer}"
        );
    }
}
