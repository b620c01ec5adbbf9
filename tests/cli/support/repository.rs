//! A real git repository whose files say how slow its "kernel" is.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::write;

pub struct Repository {
    pub path: PathBuf,
}

impl Repository {
    /// With one commit that costs 1000, tagged `v1.0`.
    pub fn new(path: &Path) -> Self {
        std::fs::create_dir_all(path).unwrap();
        let repository = Self { path: path.to_owned() };
        repository.git(&["init", "--initial-branch=master"]);
        repository.commit("base", 1000);
        repository.git(&["tag", "-a", "-m", "release", "v1.0"]);
        repository
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(&self.path).env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "user.name=Test Authör", "-c", "user.email=author@example.org"]);
        if let Ok(time) = std::fs::read_to_string(self.path.with_file_name("commit-clock")) {
            git.envs(
                ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"]
                    .map(|name| (name, format!("{time} +0000"))),
            );
        }
        let output = git.args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub fn commit_file(&self, subject: &str, name: &str, text: &str) -> String {
        write(&self.path.join(name), text);
        self.git(&["add", "--force", "--", name]);
        self.git(&["commit", "-m", subject]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn commit(&self, name: &str, cost: i32) -> String {
        self.commit_file(&format!("pipe: {name}"), &format!("cost/{name}"), &format!("{cost}\n"))
    }

    pub fn harmless(&self, prefix: &str, count: usize) {
        for number in 0..count {
            self.commit(&format!("{prefix}{number}"), 0);
        }
    }

    pub fn delete(&self, name: &str) -> String {
        self.git(&["rm", name]);
        self.git(&["commit", "-m", "mend it"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Adds a merged side branch in which one commit costs 5% of the throughput, and returns it.
    pub fn with_slow_side_branch(&self) -> String {
        self.harmless("early", 3);
        self.git(&["checkout", "-b", "side"]);
        self.harmless("side", 2);
        let slow = self.commit("slow", 53);
        self.harmless("after", 2);
        self.git(&["checkout", "master"]);
        self.harmless("main", 3);
        self.git(&["merge", "--no-edit", "side"]);
        self.harmless("late", 2);
        slow
    }
}
