//! `slowhound doctor`

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;
use slowhound_model::arch::{self, Arch, NATIVE};
use slowhound_model::error::{Error, Result};
use slowhound_model::suite::Kit;
use slowhound_model::text;
use slowhound_model::text::format;
use slowhound_model::text::table::Table;
use slowhound_runner::build::Sandbox;
use slowhound_runner::machine::{agent_for, kvm_obstacle, plugin_obstacle};
use slowhound_runner::package;
use slowhound_service::lab::{Lab, MACHINES};

use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// Ask no other host for a tree's branches
    #[arg(long)]
    offline: bool,
}

/// Something that a package provides.
#[derive(Clone)]
struct Need {
    /// A program on PATH, or a file by its absolute path.
    name: Cow<'static, str>,
    purpose: Cow<'static, str>,
    apt: Cow<'static, str>,
    dnf: Cow<'static, str>,
    in_demo: bool,
}

const fn need(
    name: &'static str,
    purpose: &'static str,
    [apt, dnf]: [&'static str; 2],
    in_demo: bool,
) -> Need {
    Need {
        name: Cow::Borrowed(name),
        purpose: Cow::Borrowed(purpose),
        apt: Cow::Borrowed(apt),
        dnf: Cow::Borrowed(dnf),
        in_demo,
    }
}

const BUILDING: &str = "building kernels";

const NEEDS: [Need; 23] = [
    need("git", "fetching and checking out", ["git", "git"], true),
    need("ssh", "`ssh` machines", ["openssh-client", "openssh-clients"], false),
    need("ipmitool", "`power: {ipmi: ...}`", ["ipmitool", "ipmitool"], false),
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
    need(package::UNPACKER, "unpacking kernel packages", ["libarchive-tools", "bsdtar"], false),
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

/// For kernels of this architecture, beside the host's tools.
fn needs_of(arch: &Arch) -> Vec<Need> {
    let purpose =
        if arch.is_native() { "the QEMU machines".to_owned() } else { format!("{arch} guests") };
    let qemu = Need {
        name: arch.qemu_program().into(),
        purpose: purpose.into(),
        ..need("", "", arch.qemu.packages, true)
    };
    let [apt, _] = arch.cross_packages();
    let compiler = Need {
        name: (arch.cross_prefix() + "gcc").into(),
        purpose: format!("{BUILDING} for {arch}").into(),
        apt: apt.into(),
        dnf: format!("gcc-{}", arch.triplet()).into(),
        in_demo: true,
    };
    [qemu].into_iter().chain((!arch.is_native()).then_some(compiler)).collect()
}

/// The host's, and those of the machines that the lab's trees and submissions use.
fn architectures_of(lab: Option<&Lab>) -> impl Iterator<Item = &'static Arch> {
    let used = |lab: &Lab, arch: &Arch| {
        let users = lab.users();
        let mut names = users.iter().flat_map(|it| lab.settings.pools.spelt_out(it.2));
        names.any(|it| lab.machine(it).is_ok_and(|it| it.arch == arch))
    };
    arch::ALL.into_iter().filter(move |it| it.is_native() || lab.is_some_and(|lab| used(lab, it)))
}

impl Need {
    fn is_met(&self, lab: Option<&Lab>) -> bool {
        match lab {
            _ if self.name.starts_with('/') => Path::new(&*self.name).exists(),
            Some(lab) => lab.originals_of(&Kit::of(&self.name, &self.name), NATIVE).is_ok(),
            None => which::which(&*self.name).is_ok(),
        }
    }
}

/// None if nothing is missing.
fn install_command(missing: &[&Need]) -> Option<String> {
    let uses_dnf = Path::new("/usr/bin/dnf").exists() && !Path::new("/usr/bin/apt-get").exists();
    let packages: BTreeSet<&str> =
        missing.iter().map(|need| if uses_dnf { &*need.dnf } else { &*need.apt }).collect();
    let words =
        ["sudo", if uses_dnf { "dnf" } else { "apt" }, "install"].into_iter().chain(packages);
    (!missing.is_empty()).then(|| text::shell_line(words))
}

/// Before minutes are spent on the source.
pub fn require_for_demo(arch: &Arch) -> Result<()> {
    agent_for(arch)?;
    let needs = [&NEEDS[..], &needs_of(arch)].concat();
    let missing: Vec<&Need> =
        needs.iter().filter(|need| need.in_demo && !need.is_met(None)).collect();
    let names: Vec<&str> = missing.iter().map(|need| &*need.name).collect();
    match install_command(&missing) {
        Some(command) => {
            Err(Error::lab(format!("the demo needs {}", names.join(", "))).hint(command))
        }
        None => Ok(()),
    }
}

pub async fn run(session: &Session, args: Args) -> Output {
    let lab = session.lab();
    let needs = Vec::from_iter(
        NEEDS.into_iter().chain(architectures_of(lab.as_ref().ok()).flat_map(needs_of)),
    );
    let missing: Vec<&Need> = needs.iter().filter(|need| !need.is_met(lab.as_ref().ok())).collect();
    let (mut table, mut entries) = (Table::new(&["what", "found", "note"]), Vec::new());
    let mut check = |name: &str, is_met: bool, note: &str| {
        table.row(&[name, if is_met { "yes" } else { "NO" }, note]);
        entries.push(json!({ "name": name, "ok": is_met, "note": note }));
    };
    for need in &needs {
        let is_met = missing.iter().all(|absent| absent.name != need.name);
        check(&need.name, is_met, &format!("for {}", need.purpose));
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
            check(&suite.name, lab.originals_of(&kit, NATIVE).is_ok(), advice);
        }
    }
    let kvm =
        kvm_obstacle(NATIVE).map(|obstacle| format!("{obstacle}, so the machine `qemu` emulates"));
    check("KVM", kvm.is_none(), kvm.as_deref().unwrap_or("for the machine `qemu`"));

    let plugin = plugin_obstacle(Path::new(&NATIVE.qemu_program()))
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

    for arch in arch::ALL.into_iter().filter(|it| !it.is_native()) {
        let lack = agent_for(arch).err().map(|it| text::one_line(&it.to_string()));
        let note = format!("for {arch} machines (optional)");
        check(&format!("the agent for {arch}"), lack.is_none(), lack.as_ref().unwrap_or(&note));
        for need in needs_of(arch).iter().filter(|it| needs.iter().all(|own| own.name != it.name)) {
            let note = format!("for {} (optional); Debian has it in {}", need.purpose, need.apt);
            check(&need.name, need.is_met(None), &note);
        }
    }

    let obstacle = Sandbox::warning().await;
    let note = obstacle.as_deref().unwrap_or("for kbuild, and for submitted code");
    check("sandbox", obstacle.is_none(), note);

    if let Some(inbox) = lab.as_ref().ok().and_then(|lab| lab.settings.mail.inbox.as_ref()) {
        let note = format!("for replies, at {}", inbox.display());
        check("Maildir", inbox.join("new").is_dir(), &note);
    }

    let (faults, notes) = match &lab {
        Ok(lab) => {
            let faults = faults_of(session, lab, &missing, args.offline).await;
            let mut notes = notes_on(lab);
            notes.retain(|note| faults.iter().all(|it| !it.message.ends_with(&note.message)));
            (faults, notes)
        }
        Err(error) => (vec![error.clone()], Vec::new()),
    };
    let listed = |all: &[Error]| {
        String::from_iter(all.iter().map(|it| format!("\n{}", text::indent(&format!("{it}\n")))))
    };
    let root = lab.as_ref().map_or(String::new(), |lab| format!(" {}", lab.root.display()));
    let mut text = match &lab {
        _ if !faults.is_empty() => {
            format!("The lab{root} cannot do all its work:\n{}", listed(&faults))
        }
        Ok(lab) if lab.users().is_empty() => {
            format!("The lab{root} is in order, and watches no tree.\n")
        }
        _ => format!("The lab{root} has all that its trees need.\n"),
    };
    text.extend(
        (!notes.is_empty()).then(|| format!("\nThis stops none of its trees:\n{}", listed(&notes))),
    );
    text += &format!("\nOn this host:\n\n{table}");
    let install = install_command(&missing);
    text.extend(
        install.iter().map(|line| format!("\nTo install what is missing:\n\n    {line}\n")),
    );
    let missing: Vec<&str> = missing.iter().map(|need| &*need.name).collect();
    let problems = [&faults[..], &notes].concat();
    let agents = Vec::from_iter(arch::ALL.into_iter().filter(|it| agent_for(it).is_ok()));
    let json = json!({ "checks": entries, "agents": agents, "missing": missing, "install": install, "problems": problems, "needs": faults });
    let output = Output::new(text, json);
    match faults.first() {
        Some(first) => output.failing_with(&Error::new(
            first.code,
            format!("the lab has {}", format::count(faults.len(), "unmet need")),
        )),
        None => output,
    }
}

/// What stops some of the lab's work.
async fn faults_of(
    session: &Session,
    lab: &Lab,
    missing: &[&Need],
    is_offline: bool,
) -> Vec<Error> {
    let asking = async { session.app_without_trees().await?.admin().unmet_needs(is_offline).await };
    let mut faults = asking.await.unwrap_or_else(|error| vec![error]);
    let uses_kbuild = |(place, (_, _, machines)): (usize, &(String, &[String], &[String]))| {
        let tree = lab.settings.trees.get(place).map(|it| &*it.name);
        machines
            .iter()
            .flat_map(|it| lab.build_settings(tree, &*lab.machine(it)?))
            .any(|it| it.uses_kbuild())
    };
    let tools =
        Vec::from_iter(missing.iter().copied().filter(|need| need.purpose.starts_with(BUILDING)));
    if let Some(command) = install_command(&tools)
        && lab.settings.objects.is_none()
        && lab.users().iter().enumerate().any(uses_kbuild)
    {
        let names = Vec::from_iter(tools.iter().map(|need| &*need.name)).join(", ");
        faults.push(Error::lab(format!("building kernels takes {names}")).hint(command));
    }
    faults
}

/// Mistakes in files that no tree uses, and what the owner may have overlooked.
fn notes_on(lab: &Lab) -> Vec<Error> {
    let mut notes = Vec::new();
    if let Ok(catalog) = lab.catalog() {
        notes.extend(catalog.broken().values().cloned());
        let mistakes = lab.all_jobs(&catalog).into_iter().filter_map(|it| it.1.err());
        notes.extend(Vec::from_iter(mistakes.filter(|it| !notes.contains(it))));
    }
    let check = |name: &String| lab.machine(name).and_then(|it| lab.smp_of(&it).and(it.check()));
    notes.extend(MACHINES.names(&lab.root).iter().filter_map(|name| check(name).err()));
    notes.extend(lab.settings.mail.oversights().into_iter().map(Error::input));
    let programs = lab.all_programs();
    notes.extend(programs.iter().filter_map(|it| lab.warning_about(it)).map(Error::input));
    let machines = lab.settings.submissions.machines.iter().flat_map(|name| lab.machine(name));
    notes.extend(machines.filter_map(|machine| machine.require_fit_for_untrusted().err()));
    notes
}
