//! What users install, run outside the checkout and by a user who is not root.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::{Lab, Ran, SCRIPTED, assert_has, cache};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const NOBODY: u32 = 65534;

#[track_caller]
fn shell(directory: &Path, script: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(directory).env("CHECKOUT", CHECKOUT);
    let status = shell.env("PROGRAM", env!("CARGO_BIN_EXE_slowhound")).status().unwrap();
    assert!(status.success(), "{script}");
}

/// Installs what is committed as `root/bin/slowhound`.
pub fn install(root: &Path, profile: &str) {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["install", "--locked", "--profile", profile, "--git"]);
    cargo.arg(format!("file://{CHECKOUT}")).arg("--root").arg(root);
    // Cargo moves the program out of the target directory, where later trials would miss it.
    cargo.arg("--target-dir").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("install"));
    assert!(cargo.status().unwrap().success());
}

#[test]
#[ignore = "builds slowhound again, and boots a stock kernel"]
fn the_crate_installs_and_bisects() {
    let lab = Lab::scripted_in("lab");
    let (scratch, slow) = (lab.scratch.path(), lab.repository.with_slow_side_branch());
    install(scratch, "dev");
    fs::copy(cache().join("test-kernels/stock"), scratch.join("vmlinuz")).unwrap();
    let is_root = rustix::process::geteuid().is_root();
    if is_root {
        shell(scratch, &format!("chown -R {NOBODY}:{NOBODY} ."));
    }
    let json = |line: &str| {
        let mut slowhound = Command::new(scratch.join("bin/slowhound"));
        slowhound.args(line.split(' ')).args(["--lab", "lab", "--json"]).current_dir(scratch);
        slowhound.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", scratch);
        if is_root {
            slowhound.uid(NOBODY).gid(NOBODY);
        }
        Ran::from(slowhound.output().unwrap()).json_with_status(0)
    };
    let answer = json(&format!("bisect v1.0 master --repo repo {SCRIPTED}"));
    assert_eq!(answer["culprits"][0]["commit"], slow);
    assert_eq!(json("run vmlinuz --job smoke --boots 1")["results"].as_array().unwrap().len(), 17);
}

/// In a guest with systemd, which has no network. Its QEMU is emulated twice over.
#[test]
#[ignore = "installs Debian into an image, which needs root, and boots a guest in a guest"]
fn the_debian_packages_services_bisect_sandbox_and_boot() {
    let lab = Lab::scripted_in("lab");
    let (scratch, slow) = (lab.scratch.path(), lab.repository.with_slow_side_branch());
    fs::set_permissions(scratch, fs::Permissions::from_mode(0o755)).unwrap();
    shell(
        scratch,
        r#""$CHECKOUT/scripts/build-deb" "$PROGRAM" .
           . /etc/os-release
           mmdebstrap --quiet --variant=apt "$VERSION_CODENAME" root \
               --include=systemd-sysv,udev,linux-image-cloud-amd64,man-db,procps,curl \
               --include=ca-certificates,git,bubblewrap,qemu-system-x86
           mv slowhound_*.deb lab repo root/srv
           install "$CHECKOUT/tests/cli/support/packaged.sh" root/srv
           cp root/boot/vmlinuz-* vmlinuz
           cp root/boot/initrd.img-* initrd
           mke2fs -q -t ext4 -d root disk 4G"#,
    );
    let arguments = "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.run=/srv/packaged.sh \
                     systemd.run_success_action=poweroff-force systemd.run_failure_action=poweroff-force";
    let mut qemu = Command::new("timeout");
    // With the default processor: under `-cpu max`, the inner guest stops while it boots.
    qemu.args(["40m", "qemu-system-x86_64", "-accel", "tcg", "-smp", "2", "-m", "3G"]);
    qemu.args(["-nodefaults", "-no-reboot", "-display", "none", "-serial", "file:console"]);
    qemu.args(["-drive", "file=disk,format=raw,if=virtio,cache=unsafe"]);
    qemu.args(["-kernel", "vmlinuz", "-initrd", "initrd", "-append", arguments]);
    assert!(qemu.current_dir(scratch).stdin(Stdio::null()).status().unwrap().success());
    let console = String::from_utf8_lossy(&fs::read(scratch.join("console")).unwrap()).into_owned();
    eprintln!("{console}");
    assert_has(&console, &format!("culprit: {slow}"));
    assert_has(&console, "every step passed");
}
