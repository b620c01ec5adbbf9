//! `slowhound doctor`

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;
use slowhound_model::error::{Error, Result};
use slowhound_model::suite::Kit;
use slowhound_model::text::table::Table;
use slowhound_model::{arch, text};
use slowhound_runner::build::Sandbox;
use slowhound_runner::machine::{kvm_obstacle, plugin_obstacle};
use slowhound_service::lab::{JOBS, Lab, MACHINES};
use slowhound_store::Store;

use super::output::Output;
use super::session::Session;

/// Something that a package provides.
struct Need {
    /// A program on PATH, or a file by its absolute path.
    name: &'static str,
    purpose: &'static str,
    apt: &'static str,
    dnf: &'static str,
    in_demo: bool,
}

const fn need(
    name: &'static str,
    purpose: &'static str,
    [apt, dnf]: [&'static str; 2],
    in_demo: bool,
) -> Need {
    Need { name, purpose, apt, dnf, in_demo }
}

const BUILDING: &str = "building kernels";

const NEEDS: [Need; 23] = [
    need("git", "fetching and checking out", ["git", "git"], true),
    need("ssh", "`ssh` machines", ["openssh-client", "openssh-clients"], false),
    need("ipmitool", "`power: {ipmi: ...}`", ["ipmitool", "ipmitool"], false),
    need(arch::QEMU, "the QEMU machines", ["qemu-system-x86", "qemu-system-x86-core"], true),
    need("make", BUILDING, ["make", "make"], true),
    need("gcc", BUILDING, ["gcc", "gcc"], true),
    need("ld", BUILDING, ["binutils", "binutils"], true),
    need("flex", BUILDING, ["flex", "flex"], true),
    need("bison", BUILDING, ["bison", "bison"], true),
    need("bc", BUILDING, ["bc", "bc"], true),
    need("/usr/include/gelf.h", BUILDING, ["libelf-dev", "elfutils-libelf-devel"], true),
    need(
        "/usr/include/openssl/bio.h",
        "building defconfig and larger",
        ["libssl-dev", "openssl-devel"],
        false,
    ),
    need("bwrap", "building in a sandbox", ["bubblewrap", "bubblewrap"], false),
    need("ccache", "faster builds (optional)", ["ccache", "ccache"], false),
    need("hackbench", "the hackbench suite", ["rt-tests", "realtime-tests"], true),
    need("stress-ng", "the stress-ng suite", ["stress-ng", "stress-ng"], false),
    need("fio", "the fio suite", ["fio", "fio"], false),
    need("perl", "trimming a config's modules", ["perl", "perl"], false),
    need("mkfs.ext4", "`fs: ext4`", ["e2fsprogs", "e2fsprogs"], false),
    need("mkfs.xfs", "`fs: xfs`", ["xfsprogs", "xfsprogs"], false),
    need("mkfs.btrfs", "`fs: btrfs`", ["btrfs-progs", "btrfs-progs"], false),
    need("mkfs.f2fs", "`fs: f2fs`", ["f2fs-tools", "f2fs-tools"], false),
    need("mdadm", "`md`", ["mdadm", "mdadm"], false),
];

impl Need {
    fn is_met(&self, lab: Option<&Lab>) -> bool {
        match lab {
            _ if self.name.starts_with('/') => Path::new(self.name).exists(),
            Some(lab) => lab.originals_of(&Kit::of(self.name, self.name)).is_ok(),
            None => which::which(self.name).is_ok(),
        }
    }
}

/// None if nothing is missing.
fn install_command(missing: &[&Need]) -> Option<String> {
    let uses_dnf = Path::new("/usr/bin/dnf").exists() && !Path::new("/usr/bin/apt-get").exists();
    let packages: BTreeSet<&str> =
        missing.iter().map(|need| if uses_dnf { need.dnf } else { need.apt }).collect();
    let words =
        ["sudo", if uses_dnf { "dnf" } else { "apt" }, "install"].into_iter().chain(packages);
    (!missing.is_empty()).then(|| text::shell_line(words))
}

/// Before minutes are spent on the source.
pub fn require_for_demo() -> Result<()> {
    let missing: Vec<&Need> =
        NEEDS.iter().filter(|need| need.in_demo && !need.is_met(None)).collect();
    let names: Vec<&str> = missing.iter().map(|need| need.name).collect();
    match install_command(&missing) {
        Some(command) => {
            Err(Error::lab(format!("the demo needs {}", names.join(", "))).hint(command))
        }
        None => Ok(()),
    }
}

pub async fn run(session: &Session) -> Output {
    let lab = session.lab();
    let missing: Vec<&Need> = NEEDS.iter().filter(|need| !need.is_met(lab.as_ref().ok())).collect();
    let (mut table, mut entries) = (Table::new(&["what", "found", "note"]), Vec::new());
    let mut check = |name: &str, is_met: bool, note: &str| {
        table.row(&[name, if is_met { "yes" } else { "NO" }, note]);
        entries.push(json!({ "name": name, "ok": is_met, "note": note }));
    };
    for need in &NEEDS {
        let is_met = missing.iter().all(|absent| absent.name != need.name);
        check(need.name, is_met, &format!("for {}", need.purpose));
    }
    if let Ok(lab) = &lab
        && let Ok(catalog) = lab.catalog()
    {
        for suite in catalog.all().iter().filter(|it| NEEDS.iter().all(|own| own.name != it.name)) {
            let kit = match &*suite.name {
                "will-it-scale" => Some(Kit::of(&suite.name, "getppid1_processes")),
                _ => suite.kit(),
            };
            let Some(kit) = kit else { continue };
            let advice = match &suite.package {
                Some(package) => &format!("for its suite (optional); Debian has it in {package}"),
                None => "for its suite (optional); name your copy under `programs:`",
            };
            check(&suite.name, lab.originals_of(&kit).is_ok(), advice);
        }
    }
    let kvm = kvm_obstacle().map(|obstacle| format!("{obstacle}, so the machine `qemu` emulates"));
    check("KVM", kvm.is_none(), kvm.as_deref().unwrap_or("for the machine `qemu`"));

    let plugin = plugin_obstacle(Path::new(arch::QEMU))
        .await
        .map(|it| format!("{it}, so profiles are only sampled"));
    check(
        "QEMU plugins",
        plugin.is_none(),
        plugin.as_deref().unwrap_or("for exact costs on a counted machine"),
    );

    if let Ok(Ok(machine)) = lab.as_ref().map(|lab| lab.machine("qemu-smp")) {
        let advice = machine.facts().await.err().map(|it| text::one_line(&it.to_string()));
        check(
            "qemu-smp",
            advice.is_none(),
            advice.as_deref().unwrap_or("for contention and false sharing"),
        );
    }

    let obstacle = Sandbox::warning().await;
    let note = obstacle.as_deref().unwrap_or("for kbuild, and for submitted code");
    check("sandbox", obstacle.is_none(), note);

    if let Some(inbox) = lab.as_ref().ok().and_then(|lab| lab.settings.mail.inbox.as_ref()) {
        let note = format!("for replies, at {}", inbox.display());
        check("Maildir", inbox.join("new").is_dir(), &note);
    }

    let problems = match &lab {
        Ok(lab) => problems_of(lab).await,
        Err(error) => vec![error.clone()],
    };
    let install = install_command(&missing);
    let mut text = table.to_string();
    text.extend(
        install.iter().map(|line| format!("\nTo install what is missing:\n\n    {line}\n")),
    );
    text.extend(problems.iter().map(|problem| format!("\n{problem}\n")));
    if let (Ok(lab), true) = (&lab, problems.is_empty()) {
        let root = lab.root.display();
        text += &format!("\nThe files and the database of the lab {root} are in order.\n");
    }
    let missing: Vec<&str> = missing.iter().map(|need| need.name).collect();
    let json =
        json!({ "checks": entries, "missing": missing, "install": install, "problems": problems });
    Output::new(text, json)
}

async fn problems_of(lab: &Lab) -> Vec<Error> {
    let (jobs, machines) = (JOBS.names(&lab.root), MACHINES.names(&lab.root));
    let mut problems: Vec<Error> = match lab.catalog() {
        Ok(catalog) => jobs.iter().filter_map(|name| lab.job(name, &catalog, &[]).err()).collect(),
        Err(error) => vec![error],
    };
    let check = |name: &String| lab.machine(name)?.check();
    problems.extend(machines.iter().filter_map(|name| check(name).err()));
    let local = lab.settings.trees.iter().filter(|tree| tree.url.starts_with('/'));
    let is_there = |url: &str| [url, &format!("{url}.git")].iter().any(|it| Path::new(it).exists());
    problems.extend(local.filter(|tree| !is_there(&tree.url)).map(|tree| {
        Error::input(format!("the tree {} is at {}, which does not exist", tree.name, tree.url))
    }));
    problems.extend(lab.settings.mail.oversights().into_iter().map(Error::input));
    let programs = lab.programs().all();
    problems.extend(programs.iter().filter_map(|it| lab.warning_about(it)).map(Error::input));
    let submissions = &lab.settings.submissions;
    let named =
        submissions.lists.iter().flat_map(|list| &list.machines).chain(&submissions.machines);
    let machines = BTreeSet::from_iter(named).into_iter().flat_map(|name| lab.machine(name));
    problems.extend(machines.filter_map(|machine| machine.require_fit_for_untrusted().err()));
    problems.extend(Store::open(&lab.settings.database).await.err());
    problems
}
