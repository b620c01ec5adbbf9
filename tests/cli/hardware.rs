//! `kind: ssh`, on a guest with a real boot loader, SSH server, kexec and power controller.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::linux::{PIPE, on_real_linux, watched};
use crate::support::stand_in::{PASSWORD, StandIn};
use crate::support::{Lab, assert_has, assert_near, assert_says, kernel, list, stdout_of, write};

const DISK: &str = "ssd_partitions: [/dev/disk/by-id/virtio-scratch]\n";

/// It measures a number that it finds in the machine's firmware.
const FIRMWARE_SUITE: &str = "about: Reads firmware.\nrun: cat /lib/firmware/card/number.bin\n\
    metrics: [{name: number, pattern: '(\\d+)', unit: n, better: higher}]\n";

fn with_arguments(file: &str, arguments: &str) -> String {
    file.replace("\"console=ttyS0\"", &format!("console=ttyS0 cryptomgr.notests {arguments}"))
}

/// Such as "login passed, network failed". The warnings of an emulator's missing controls are left out.
fn results_of(answer: &Value) -> String {
    let checks = list(&answer["checks"]).iter().filter(|it| it["check"] != "quiet");
    let words = checks.map(|it| format!("{} {}", it["check"], it["result"]));
    Vec::from_iter(words).join(", ").replace('"', "")
}

fn assert_keeps_no_password(lab: &Lab) {
    let found = Command::new("grep").args(["-rl", PASSWORD]).arg(&lab.root).output().unwrap();
    assert_eq!((found.status.code(), String::from_utf8_lossy(&found.stdout)), (Some(1), "".into()));
}

#[test]
fn a_machine_is_enrolled_booted_by_kexec_and_given_only_its_listed_disk() {
    let lab = Lab::bare();
    let machine = StandIn::start(&lab, "");
    let refusal = lab.error(2, &machine.add_line());
    let fingerprint = refusal.split_whitespace().find(|word| word.starts_with("SHA256:")).unwrap();
    let with_other_key = format!("{} --host-key SHA256:other", machine.add_line());
    assert_has(&lab.error(2, &with_other_key), fingerprint);
    let file = machine.enrol(&lab);
    for line in [
        "boot_by: kexec",
        "nr_cpu: 1",
        "memory: 512M",
        "\"virtio_net\"",
        "virtio-scratch",
        "machines/box.config",
    ] {
        assert_has(&file, line);
    }
    assert!(!file.contains("virtio-system"), "{file}");
    assert_has(&lab.error(2, &machine.add_line()), "is a machine already");

    lab.write("suites/firmware.yaml", FIRMWARE_SUITE);
    lab.write("jobs/disk.yaml", "disk: 1SSD\nfs: ext4\nfirmware:\n");
    let run = format!("run {} --job disk --machine box", kernel("stock"));
    let describe = |text: &str| lab.write("machines/box.yaml", &with_arguments(text, ""));
    describe(&format!("{file}{}", DISK.replace("scratch", "system")));
    assert_has(&lab.error(2, &run), "virtio-system on root@127.0.0.1 is mounted on /boot");
    let own_key = fs::read_to_string(machine.path("key.pub")).unwrap();
    describe(&format!("{}{DISK}host_key: {own_key}", file.replace("host_key:", "# ")));
    assert_has(&lab.error(3, &run), "its host key is unknown or has changed");

    describe(&format!("{file}{DISK}firmware: [card/number.bin]\n"));
    let answer = lab.json(&run);
    assert_eq!(answer["results"][0]["value"], 4711.0, "{answer}");
    let boot = lab.json(&format!("boots {}", answer["request"]))["boots"][0].take();
    assert_has(&boot["runs"][0]["setup"].to_string(), "/dev/slowhound-ssd0");
    assert_says(&boot["snapshot"]["quiet.turbo"], "not set: ");
    assert_eq!(boot["snapshot"]["quiet.ksm"], "set");
    let is_written = |name: &str| {
        let image = fs::read(machine.path(name)).unwrap();
        image.chunks(1 << 20).map(|it| *it != [0; 1 << 20]).collect::<Vec<_>>()
    };
    let scratch = is_written("scratch.img");
    assert!(!scratch[0] && scratch.contains(&true));
    assert!(!is_written("bystander.img").contains(&true));
    assert_eq!(machine.ssh("grep -c slowhound /proc/cmdline").stdout, "0\n");

    let on_scratch = |line: &str| {
        let mut shell = Command::new("sh");
        stdout_of(shell.args([
            "-ec",
            &format!("PATH=$PATH:/sbin; {line} \"$0\""),
            &machine.path("scratch.img"),
        ]))
    };
    on_scratch("mkfs.ext4 -q -F -L precious");
    lab.write("jobs/disk.yaml", "disk: 1SSD\nfs: {fs: ext4, format: n}\nfirmware:\n");
    assert_has(&lab.error(2, &run), "it needs 1 of `kept_partitions`");
    describe(&format!("{file}{}firmware: [card/number.bin]\n", DISK.replace("ssd", "kept")));
    assert_eq!(lab.json(&run)["results"][0]["value"], 4711.0);
    lab.write("jobs/disk.yaml", "disk: 1SSD\nfs: ext4\nfirmware:\n");
    assert_has(&lab.error(2, &run), "it needs 1 SSD, and the machine has 0");
    assert_eq!(on_scratch("e2label").trim(), "precious");

    assert_eq!(machine.ssh("echo integrity > /sys/kernel/security/lockdown").status, 0);
    let locked = lab.answer(3, "machines check box");
    assert_eq!(
        results_of(&locked),
        "login passed, network passed, disk passed, kexec failed, power warning"
    );
    assert_has(
        &locked.to_string(),
        "locked down (integrity) and starts no unsigned one; boot it without `lockdown=`; or set `boot_by: grub`",
    );
}

#[test]
#[ignore = "boots through GRUB six times"]
fn grub_boots_once_and_ipmi_ends_a_hang() {
    let lab = Lab::bare();
    let machine = StandIn::start(&lab, "");
    let (_controller, power) = machine.ipmi();
    let file = machine.enrol(&lab).replace("boot_by: kexec", "boot_by: grub") + &power;
    // A console that repeats the password, and a way to the machine that is not direct.
    let file = file.replace("console: socat", "console: echo $IPMITOOL_PASSWORD; socat");
    write(&lab.scratch.path().join("ssh_config"), "ProxyCommand socat - TCP:%h:%p\n");
    lab.write("machines/box.yaml", &with_arguments(&file, ""));
    let answer = lab.json("machines check box");
    assert_eq!(
        results_of(&answer),
        "login passed, network passed, grub passed, boot passed, console passed, power passed"
    );
    assert_eq!(machine.switched(), "off on ");
    assert_eq!(machine.ssh("ls /boot/grub").stdout, "custom.cfg\ngrub.cfg\ngrubenv\n");
    assert_keeps_no_password(&lab);

    machine.ssh("sed -i /next_entry/d /boot/grub/grub.cfg");
    assert_has(
        &lab.run("machines check box").stdout,
        "does not read next_entry, so it cannot boot once",
    );
}

#[test]
#[ignore = "downloads packages, and boots through UEFI"]
fn an_arm64_machine_is_enrolled_and_boots_a_kernel_by_kexec_and_by_grub() {
    let lab = Lab::bare();
    let machine = StandIn::start_arm64(&lab);
    let file = machine.enrol(&lab).replace("ttyAMA0", "ttyAMA0 cryptomgr.notests");
    assert_has(&file, "boot_by: kexec\narch: arm64\n");
    let run = |name: &str| format!("run {} {PIPE} --machine box --boots 1", kernel(name));
    assert_has(&lab.error(2, &run("stock")), "a kernel for x86_64, and the machine box is arm64");
    for method in ["kexec", "grub"] {
        lab.write("machines/box.yaml", &file.replace("by: kexec", &format!("by: {method}")));
        let answer = watched(&lab, &run("arm64"));
        assert!(answer["results"][0]["value"].as_f64() > Some(0.0), "{answer}");
    }
    assert_eq!(machine.ssh("ls /boot/grub").stdout, "custom.cfg\ngrub.cfg\ngrubenv\n");
}

#[test]
#[ignore = "waits for a machine that does not come back"]
fn a_panic_is_recorded_with_its_console_and_a_machine_that_stays_away_is_quarantined() {
    let lab = Lab::bare();
    let machine = StandIn::start(&lab, "");
    let file = machine.enrol(&lab);
    lab.write("machines/box.yaml", &with_arguments(&file, "rdinit=/none"));
    let run = format!("run {} --job smoke --machine box", kernel("stock"));
    let failure = lab.json(&run)["failures"][0].take();
    assert_says(&failure["summary"], "Kernel panic - not syncing: VFS: Unable to mount root");
    assert_says(&failure["excerpt"], "Call Trace");
    assert_eq!(machine.ssh("true").status, 0);

    machine.break_down();
    lab.script("cycle", "echo $SLOWHOUND_MACHINE >> cycles");
    lab.write("machines/box.yaml", &format!("{file}timeout: 1s\npower: {{command: ./cycle}}\n"));
    assert_has(&lab.error(3, &run), "box did not come back to its own system within 1");
    assert_eq!(lab.lines_of("cycles"), ["box"; 2]);
    assert_has(&lab.run("machines").stdout, "box is quarantined");
    lab.json("machines reserve box --for somebody");
    assert_has(&lab.run("machines check box").stderr, "reserved for somebody");
}

#[test]
fn a_mistake_in_a_machines_file_is_named_and_a_password_is_not_repeated() {
    let lab = Lab::bare();
    let mistakes = [
        ("ssd_partitions: /dev/sdb", "name each one in full under /dev/disk/by-id/"),
        ("hdd_partitions: /dev/disk/by-id/ata-*", "name each one in full"),
        (
            "ssd_partitions: /dev/disk/by-id/a\nkept_partitions: /dev/disk/by-id/a",
            "also listed as a disk to format",
        ),
        ("nr_ssd_partitions: 2", "`ssd_partitions` lists fewer"),
        ("firmware: [../../etc/shadow]", "a path under /lib/firmware"),
        ("boot_by: pxe", "kexec"),
        ("power: {ipmi: bmc, command: x}", "one of `redfish`, `ipmi` and `command`"),
        ("power: {ipmi: bmc, password: swordfish}", "use `password_file` or `password_env`"),
        ("power: {redfish: 'https://lab:swordfish@bmc'}", "without a password"),
        ("power: {redfish: 'http://bmc'}", "https://"),
    ];
    for (line, cause) in mistakes {
        lab.write("machines/box.yaml", &format!("kind: ssh\nhost: 127.0.0.1\n{line}\n"));
        let message = lab.error(2, "jobs expand smoke --machine box");
        assert!(message.contains(cause) && !message.contains("swordfish"), "{message}");
    }
    assert_has(&lab.error(2, "machines check qemu"), "no `ssh` machine");
}

#[test]
#[ignore = "waits out hangs"]
fn redfish_brings_back_a_machine_whose_kernel_hangs() {
    let lab = Lab::bare();
    let machine = StandIn::start(&lab, "");
    let (_controller, power) = machine.redfish();
    let file = format!("{}{power}timeout: 60s\n", machine.enrol(&lab));
    lab.write("machines/box.yaml", &with_arguments(&file, "rdinit=/none root=/dev/none rootwait"));
    let line = format!("run {} --job smoke --machine box --json", kernel("stock"));
    let run = |password: &str| lab.run_with_env("BMC_PASSWORD", password, &line);
    let failure = run(PASSWORD).json_with_status(0)["failures"][0].take();
    assert_says(&failure["summary"], "the kernel hung while booting");
    assert_says(&failure["excerpt"], "Waiting for root device");
    // The emulator also tells of the state that it finds.
    assert_has(&machine.switched(), "off on ");
    assert_eq!(machine.ssh("true").status, 0);
    assert_has(&run("wrong").json_with_status(3).to_string(), "401 Unauthorized");
    assert_keeps_no_password(&lab);
}

const COUNTED: &str = "tsc=reliable tsc_early_khz=1000000 norandmaps";

/// `small`, with the stand-in's drivers as modules.
const MODULAR: &str = "build: {config: small, layouts: false, fragments: [CONFIG_MODULES=y, CONFIG_PCI=y, CONFIG_VIRTIO_MENU=y, \
    CONFIG_VIRTIO_PCI=m, CONFIG_NETDEVICES=y, CONFIG_NET_CORE=y, CONFIG_VIRTIO_NET=m, CONFIG_ETHERNET=n, CONFIG_WLAN=n]}\n";

#[test]
#[ignore = "builds Linux"]
fn the_demos_plant_is_bisected_through_commits_that_panic() {
    let lab = on_real_linux();
    let git = |arguments: &[&str]| lab.repository.git(arguments);
    // The emulator counts instructions, which gives this machine the steady clock of a quiet one.
    // It skips GRUB, which is slow under it.
    let home = format!(
        "-kernel {} -initrd boot/initrd -append 'console=ttyS0 quiet cryptomgr.notests {COUNTED}'",
        kernel("stock")
    );
    let machine = StandIn::start(&lab, &format!("-icount shift=4 {home}"));
    let (_controller, power) = machine.ipmi();
    let _ = fs::remove_file(lab.root.join("machines/box.yaml"));
    let file = machine.enrol(&lab).replace("build:", "# ") + &power + MODULAR;
    lab.write("machines/box.yaml", &with_arguments(&file, COUNTED));

    let base = git(&["describe", "--tags", "--abbrev=0", "origin/seed-1"]);
    let plant = git(&["log", "--format=%H", "--grep=spin briefly", "origin/seed-1"]);
    git(&["checkout", "-B", "stretch", &base]);
    git(&["sparse-checkout", "add", "init"]);
    let harmless = |name: &str, count: usize| {
        for number in 0..count {
            let source = lab.repository.read("fs/stat.c");
            let more = format!(
                "{source}\nstatic int __used {name}_{number}(void)\n{{\n\treturn {number};\n}}\n"
            );
            lab.repository.commit_file(&format!("fs: add {name} {number}"), "fs/stat.c", &more);
        }
    };
    harmless("early", 2);
    let anchor = "\tmark_readonly();\n";
    let planted = format!("\tpanic(\"planted\");\n{anchor}");
    let panics = lab.repository.edit("init: panic", "init/main.c", anchor, &planted);
    harmless("broken", 5);
    git(&["revert", "--no-edit", &panics]);
    harmless("mended", 1);
    git(&["cherry-pick", &plant]);
    let culprit = lab.repository.head();
    harmless("late", 2);

    let answer = watched(&lab, &format!("bisect {base} HEAD {PIPE} --machine box"));
    let change = &answer["culprits"][0]["change_pct"];
    println!("{} builds, {} boots, {change}%", answer["builds"], answer["boots"]);
    assert_eq!(answer["outcome"], "culprit");
    assert_eq!(answer["culprits"][0]["commit"], culprit);
    assert_near(change, -5.0, 2.5);
    assert_has(
        &lab.run(&format!("status {}", answer["request"])).stdout,
        "Kernel panic - not syncing: planted",
    );
}
