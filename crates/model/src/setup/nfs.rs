//! `fs2`: NFS version 4 over loopback.
//!
//! The kernel's server asks mountd who may mount what. Here its caches are filled beforehand, so
//! no daemon runs beside the benchmark.

use slowhound_agent::wire::Action;

use super::preparation::{Preparation, Prepared};

pub const MODULES: [&str; 3] = ["nfsd", "nfs", "nfsv4"];

const TARGET: &str = "/fs/nfs";

const MIN_GRACE_SECONDS: &str = "10";

/// In seconds since 1970: as late as the kernel takes.
const EXPIRY: i32 = i32::MAX;

/// `insecure,no_subtree_check,fsid=0`, and so `rw,sync,no_root_squash`.
const EXPORT_FLAGS: u32 = 0x2 | 0x400 | 0x2000;

impl Preparation {
    /// Returns where it is mounted.
    pub(super) fn export(
        &mut self,
        directory: &str,
        kind: &str,
        options: &str,
    ) -> Prepared<String> {
        if !matches!(kind, "nfs" | "nfsv4") {
            return Err(format!("slowhound cannot honour `fs2: {kind}`, only nfsv4"));
        }
        self.need_modules(&MODULES);
        self.mount("nfsd", "/run/nfsd", "nfsd", "");
        // Older versions would register with rpcbind.
        self.tell("/run/nfsd/versions", "-3 +4", None);
        self.tell("/run/nfsd/nfsv4gracetime", MIN_GRACE_SECONDS, None);
        self.tell("/run/nfsd/portlist", "tcp 2049", None);
        self.tell("/run/nfsd/threads", "8", Some("0"));
        // Until its grace period is over, it opens no file.
        let (path, text) = ("/run/nfsd/v4_end_grace".to_owned(), Some("Y".to_owned()));
        self.changes.push(Action::Await { path, text });
        let entries = [
            ("auth.unix.ip", format!("nfsd 127.0.0.1 {EXPIRY} localhost")),
            ("nfsd.export", format!("localhost {directory} {EXPIRY} {EXPORT_FLAGS} 65534 65534 0")),
            ("nfsd.fh", format!("localhost 1 \\x00000000 {EXPIRY} {directory}")),
        ];
        for (cache, entry) in entries {
            // An entry holds on to the file system until it is flushed.
            self.tell(&format!("/proc/net/rpc/{cache}/flush"), "1", Some("1"));
            self.tell(&format!("/proc/net/rpc/{cache}/channel"), &entry, None);
        }
        let options = format!("vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1,{options}");
        self.mount("127.0.0.1:/", TARGET, "nfs4", options.trim_end_matches(','));
        Ok(TARGET.to_owned())
    }
}
