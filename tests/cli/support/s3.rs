//! A real S3 server on loopback: s3s-fs, which keeps its objects as plain files.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Background, cache, free_port};

pub const KEY_ID: &str = "id-of-the-labs-key";
pub const SECRET: &str = "a-secret-that-no-log-shows";

pub struct Bucket {
    pub port: u16,
    _server: Background,
    directory: TempDir,
}

impl Bucket {
    pub fn start() -> Self {
        let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
        fs::create_dir(directory.path().join("bucket")).unwrap();
        let program = cache().join("test-s3/bin/s3s-fs");
        assert!(program.exists(), "s3s-fs is missing; run scripts/install-test-s3");
        let mut server = Command::new(program);
        server.args(["--host", "127.0.0.1", "--port", &port.to_string()]);
        server.args(["--access-key", KEY_ID, "--secret-key", SECRET]).arg(directory.path());
        let _server =
            Background::listening(server.stdout(Stdio::null()).stderr(Stdio::null()), port);
        Self { port, _server, directory }
    }

    /// The value of `objects`, with the keys in the lab's files `key` and `secret`.
    pub fn setting(&self) -> String {
        format!(
            "{{url: 's3://bucket/lab', endpoint: 'http://127.0.0.1:{}', key_id_file: key, secret_file: secret}}",
            self.port
        )
    }

    pub fn files(&self) -> PathBuf {
        self.directory.path().join("bucket/lab")
    }
}
