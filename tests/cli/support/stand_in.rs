//! A QEMU guest that stands in for a physical machine, and controllers that really cycle it.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Background, Lab, Ran, cache, free_port, stdout_of, wait_for, write};

pub const PASSWORD: &str = "swordfish-4711";

pub struct StandIn {
    pub directory: PathBuf,
    pub port: u16,
    guest: Background,
}

fn quiet(command: &mut Command) -> &mut Command {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null())
}

impl StandIn {
    /// `options` are further ones of QEMU's.
    pub fn start(lab: &Lab, options: &str) -> Self {
        let qemu = format!("qemu-system-x86_64 -cpu max,-erms,-fsrm -m 512M {options}");
        Self::start_with(lab, &[&cache().join("test-kernels/stock")], &qemu)
    }

    /// With UEFI and a GICv3 ITS, as servers have them. Its packages are downloaded.
    pub fn start_arm64(lab: &Lab) -> Self {
        let packages = "busybox-static dropbear-bin kexec-tools grub-common grub-efi-arm64-bin qemu-efi-aarch64";
        lab.json(&format!("programs fetch --arch arm64 {packages}"));
        let system = lab.root.join("programs/arm64");
        // Its EFI partition comes behind the three disks, and before the network card.
        let qemu = format!(
            "qemu-system-aarch64 -M virt,gic-version=3 -cpu neoverse-n1 -m 1G -bios '{}' \
             -drive file=fat:esp,format=raw,if=none,id=esp,readonly=on -device virtio-blk,drive=esp,serial=esp,addr=4",
            system.join("usr/share/qemu-efi-aarch64/QEMU_EFI.fd").display()
        );
        Self::start_with(lab, &[&cache().join("test-kernels/arm64"), &system], &qemu)
    }

    /// `arguments` are those of `stand_in.sh`.
    fn start_with(lab: &Lab, arguments: &[&Path], qemu: &str) -> Self {
        let (directory, port) = (lab.scratch.path().join("stand-in"), free_port());
        fs::create_dir(&directory).unwrap();
        let mut make = Command::new("sh");
        make.args(["-c", include_str!("stand_in.sh"), "sh"]).current_dir(&directory);
        let made = Ran::of(make.args(arguments));
        assert_eq!(made.status, 0, "{}\nrun `make test`", made.stderr);
        let known = format!("UserKnownHostsFile {}\n", directory.join("known_hosts").display());
        write(&lab.scratch.path().join("ssh_config"), &known);

        let disks = ["system", "bystander", "scratch"].map(|name| {
            format!("-drive file={name}.img,format=raw,if=none,id={name},cache=unsafe -device virtio-blk,drive={name},serial={name}")
        });
        let line = format!(
            "{qemu} -accel tcg -nodefaults -display none {} \
             -netdev user,id=lan,restrict=on,hostfwd=tcp:127.0.0.1:{port}-10.0.2.77:22 -device virtio-net,netdev=lan,romfile= \
             -serial unix:serial,server=on,wait=off -monitor unix:monitor,server=on,wait=off",
            disks.join(" ")
        );
        let words = shlex::split(&line).unwrap();
        let mut qemu = Command::new(&words[0]);
        qemu.args(&words[1..]).current_dir(&directory);
        let guest = Background::spawn(quiet(&mut qemu));
        let this = Self { directory, port, guest };
        wait_for("the stand-in", || Some(()).filter(|()| this.ssh("true").status == 0));
        this
    }

    pub fn path(&self, name: &str) -> String {
        self.directory.join(name).display().to_string()
    }

    /// As a person would.
    pub fn ssh(&self, command: &str) -> Ran {
        let mut ssh = Command::new("ssh");
        let options = [
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "BatchMode=yes",
            "ConnectTimeout=5",
        ];
        ssh.args(["-F", "/dev/null", "-p", &self.port.to_string(), "-i", &self.path("key")]);
        Ran::of(ssh.args(options.map(|it| format!("-o{it}"))).args(["root@127.0.0.1", command]))
    }

    pub fn add_line(&self) -> String {
        let (port, key) = (self.port, self.path("key"));
        format!("machines add root@127.0.0.1 --name box --port {port} --identity {key}")
    }

    /// Enrols it as `box`, and returns that machine's file with a console.
    pub fn enrol(&self, lab: &Lab) -> String {
        let key = fs::read_to_string(self.path("host_key.pub")).unwrap();
        lab.json(&format!("{} --host-key '{key}'", self.add_line()));
        let file = fs::read_to_string(lab.root.join("machines/box.yaml")).unwrap();
        format!("{file}console: socat -u UNIX-CONNECT:{} -\n", self.path("serial"))
    }

    pub fn switched(&self) -> String {
        fs::read_to_string(self.path("switched")).unwrap_or_default().replace('\n', " ")
    }

    pub fn break_down(self) {
        drop(self.guest);
    }

    /// With the machine's `power` key.
    pub fn ipmi(&self) -> (Background, String) {
        let (port, switch, password) = (free_port(), self.path("switch"), self.path("password"));
        let lan = format!(
            "name \"bmc\"\nset_working_mc 0x20\nstartlan 1\naddr 127.0.0.1 {port}\npriv_limit admin\nallowed_auths_admin md5\n\
             guid 0f1e2d3c4b5a69788796a5b4c3d2e1f0\nendlan\nuser 2 true \"lab\" \"{PASSWORD}\" admin 10 md5\nchassis_control \"{switch}\"\n"
        );
        write(&self.directory.join("lan.conf"), &lan);
        write(
            &self.directory.join("bmc.emu"),
            "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n",
        );
        write(password.as_ref(), &format!("{PASSWORD}\r\n"));
        let mut simulator = Command::new("ipmi_sim");
        simulator
            .args(["-c", "lan.conf", "-f", "bmc.emu", "-s", ".", "-n", "-p"])
            .current_dir(&self.directory);
        let key = format!(
            "power: {{ipmi: 127.0.0.1, port: {port}, cipher_suite: 3, user: lab, password_file: {password}}}\n"
        );
        (Background::spawn(quiet(&mut simulator)), key)
    }

    /// Over TLS, with a certificate of its own and the password in `$BMC_PASSWORD`.
    pub fn redfish(&self) -> (Background, String) {
        let (port, hook, switch) =
            (free_port(), TcpListener::bind("127.0.0.1:0").unwrap(), self.path("switch"));
        let settings = format!(
            "import bcrypt\nopen('users', 'w').write('lab:' + bcrypt.hashpw(b'{PASSWORD}', bcrypt.gensalt(4)).decode())\n\
             SUSHY_EMULATOR_AUTH_FILE = 'users'\nSUSHY_EMULATOR_STATE_DIR = '{}'\nEXTERNAL_NOTIFICATION_URL = 'http://{}'\n\
             SUSHY_EMULATOR_FAKE_SYSTEMS = [dict(uuid='7c1e4a52-0b0e-4d6a-9a41-3f6d2b8c9e10', name='box', power_state='On', external_notifier=True)]\n",
            self.path("sushy"),
            hook.local_addr().unwrap()
        );
        write(&self.directory.join("sushy.conf"), &settings);
        std::thread::spawn(move || {
            for mut caller in hook.incoming().flatten() {
                let (mut reader, mut body) = (BufReader::new(&caller), Vec::new());
                let headers =
                    (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let lengths: Vec<u64> = headers
                    .filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok())
                    .collect();
                reader.take(lengths[0]).read_to_end(&mut body).unwrap();
                let is_on = serde_json::from_slice::<serde_json::Value>(&body).unwrap()["power_state"]
                    == "On";
                let order = format!("set power {}", u8::from(is_on));
                Command::new(&switch).arg(order).status().unwrap();
                caller.write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
            }
        });
        let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=bmc -addext basicConstraints=CA:FALSE -keyout bmc.key -out bmc.pem";
        stdout_of(Command::new("openssl").args(request.split(' ')).current_dir(&self.directory));
        let mut emulator = Command::new(cache().join("test-peers/bin/sushy-emulator"));
        emulator.args(["--fake", "-i", "127.0.0.1", "-p", &port.to_string()]);
        emulator.args(["--config", &self.path("sushy.conf")]);
        emulator.args(["--ssl-certificate", "bmc.pem", "--ssl-key", "bmc.key"]);
        emulator.env("NO_PROXY", "*").env("no_proxy", "*");
        let key = format!(
            "power: {{redfish: 'https://127.0.0.1:{port}', certificate: {}, user: lab, password_env: BMC_PASSWORD}}\n",
            self.path("bmc.pem")
        );
        (Background::listening(quiet(emulator.current_dir(&self.directory)), port), key)
    }
}
