//! The keys of a machine's file.

use slowhound_model::yaml::{Block, key};

pub const MACHINE_KEYS: [&Block; 5] = [&COMMON, &HARDWARE, &QEMU, &SSH, &COMMAND];

pub(super) const COMMON: Block = Block {
    title: "Every kind",
    about: "",
    keys: &[
        key(
            "kind",
            "as for [LKP's host files](machines.md)",
            "`qemu`, [`ssh`](hardware.md), `local` or `command`",
        ),
        key("nr_cpu", "1, or the host's for `local`", "What a job's percentages refer to"),
        key("memory", "`1G` for a guest", "Such as `16G`"),
        key("model", "none", "Shown in reports"),
        key("brand", "none", "Shown in place of `model`"),
        key("build", "the tree's", "Overrides the [build settings](builds.md) key by key"),
        key(
            "timeout",
            "`60s`, or `10m` for `ssh` and `command`",
            "How long a kernel may take to come up, and hardware to come back; also the slack on \
             each benchmark's deadline",
        ),
        key("kernel_cmdline_hw", "none", "More kernel arguments. `local` takes none"),
        key(
            "pass_env",
            "none",
            "[More variables](machines.md#your-own-scripts) of the lab's environment for its scripts, such as `SSH_AUTH_SOCK`",
        ),
        key(
            "untrusted",
            "`true` only for an emulated guest",
            "Whether it boots [submitted code](untrusted.md#machines)",
        ),
    ],
};

pub(super) const HARDWARE: Block = Block {
    title: "What it has",
    about: "These are LKP's keys, and stand in any kind. A guest is given the nodes and the disks \
            that they count.",
    keys: &[
        key("nr_node", "1", "A guest's CPUs and memory are shared among them"),
        key(
            "hdd_partitions",
            "none",
            "For `ssh`, the disks or partitions that may be overwritten, each by its whole name \
             under `/dev/disk/by-id`",
        ),
        key("ssd_partitions", "none", "The same for SSDs"),
        key(
            "nr_hdd_partitions",
            "as many as are listed, or 12 for a guest",
            "How many disks a job may ask for",
        ),
        key("nr_ssd_partitions", "as many as are listed, or 12 for a guest", "The same for SSDs"),
        key(
            "need_kconfig_hw",
            "none",
            "Options that the hardware needs. They are built in, but not for a guest",
        ),
        key("local_run", "none", "Without a `kind`, it makes the machine `local`"),
        key("swap_partitions", "", "Not used"),
        key("rootfs_partition", "", "Not used"),
        key("ucode", "", "Not used"),
        key("bios_version", "", "Not used"),
        key("cpu_info", "", "Not used"),
        key("netconsole_port", "", "Not used"),
        key("ssh_base_port", "", "Not used"),
    ],
};

pub(super) const QEMU: Block = Block {
    title: "`kind: qemu`",
    about: "",
    keys: &[
        key("clock", "`real`", "Or [`counted`](machines.md#the-counted-clock)"),
        key("icount_shift", "4", "A counted instruction takes 2^shift ns"),
        key("accelerator", "`auto`", "Or `kvm` or `tcg`"),
        key(
            "cpu_features",
            "none",
            "More for [the emulated CPU](machines.md#the-emulated-cpu), such as `[avx, avx2]`",
        ),
        key("disk_size", "`8G`", "Of each disk"),
    ],
};

pub(super) const SSH: Block = Block {
    title: "`kind: ssh`",
    about: "",
    keys: &[
        key(
            "host",
            "required",
            "`[USER@]HOST`. The system's `ssh` is used, with its config and jump hosts; \
             `$SLOWHOUND_SSH_CONFIG` names another config. A user other than root needs `sudo` \
             without a password",
        ),
        key("port", "as `ssh` has it", "That of its SSH server"),
        key("identity_file", "as `ssh` has it", "The private key to log in with"),
        key(
            "host_key",
            "that in `known_hosts`",
            "An unknown or changed key is refused. `machines add --host-key` takes a key or its \
             fingerprint",
        ),
        key(
            "boot_by",
            "`kexec`",
            "Or `grub`. The two make different series, since kexec skips the firmware",
        ),
        key(
            "drivers",
            "none",
            "The modules of its network card and disks. They stay in a trimmed config, and are \
             loaded at each boot",
        ),
        key(
            "firmware",
            "none",
            "Files under its `/lib/firmware` for built-in drivers. What a module asks for comes \
             along anyway",
        ),
        key(
            "quiet",
            "`true`",
            "Sets the `performance` governor, and turns off turbo, the NMI watchdog and KSM",
        ),
        key(
            "console",
            "none",
            "A command that prints the serial console. Its input is a terminal, and it is started \
             again if it ends",
        ),
        key("power", "none", "How it is [power-cycled](hardware.md#recovery)"),
    ],
};

pub(super) const COMMAND: Block = Block {
    title: "`kind: command`",
    about: "",
    keys: &[
        key(
            "boot",
            "none",
            "[Your script](machines.md#your-own-scripts) that boots `$SLOWHOUND_IMAGE`",
        ),
        key(
            "run",
            "required",
            "Your script that runs `$SLOWHOUND_COMMAND` on it, and prints its output",
        ),
        key(
            "clock",
            "`real`",
            "`emulated` if they start an emulator, or `counted` if that [counts instructions](machines.md#the-counted-clock)",
        ),
        key("on_host", "`false`", "`true` if they run the benchmarks on the lab's own host"),
    ],
};
