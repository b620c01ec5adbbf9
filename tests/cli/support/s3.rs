//! A real S3 server on loopback: rclone, which keeps its objects as plain files.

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
        let program = cache().join("test-s3/bin/rclone");
        assert!(program.exists(), "rclone is missing; run scripts/install-test-s3");
        let mut rclone = Command::new(program);
        rclone.args([
            "serve",
            "s3",
            "--config",
            "/dev/null",
            "--addr",
            &format!("127.0.0.1:{port}"),
        ]);
        rclone.args(["--auth-key", &format!("{KEY_ID},{SECRET}")]).arg(directory.path());
        let _server = Background::listening(rclone.stderr(Stdio::null()), port);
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
