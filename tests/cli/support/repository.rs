//! A real git repository whose files say how slow its "kernel" is.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{stdout_of, write};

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
            let date = format!("{time} +0000");
            git.env("GIT_AUTHOR_DATE", &date).env("GIT_COMMITTER_DATE", &date);
        }
        stdout_of(git.args(arguments)).trim().to_owned()
    }

    /// Beside it, and by URL, since git ignores a depth or a filter for a path.
    pub fn clone_as(&self, name: &str, option: &str) -> Self {
        let url = format!("file://{}", self.path.display());
        self.git(&["clone", option, &url, &format!("../{name}")]);
        Self { path: self.path.with_file_name(name) }
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path.join(name)).unwrap()
    }

    /// Commits the file with its first `old` replaced.
    pub fn edit(&self, subject: &str, name: &str, old: &str, new: &str) -> String {
        let source = self.read(name);
        assert!(source.contains(old));
        self.commit_file(subject, name, &source.replacen(old, new, 1))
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

    /// In one go, for a long history.
    pub fn empty_commits(&self, count: usize) {
        let who = self.git(&["var", "GIT_COMMITTER_IDENT"]);
        let commit = format!("commit refs/heads/master\ncommitter {who}\ndata 7\nnothing\n");
        let start = format!("reset refs/heads/master\nfrom {}\n", self.head());
        let stream = self.path.join(".git/stream");
        write(&stream, &(start + &commit.repeat(count)));
        let mut git = Command::new("git");
        git.current_dir(&self.path).stdin(std::fs::File::open(stream).unwrap());
        stdout_of(git.arg("fast-import"));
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
