//! The connection to the agent. It listens where the home's SSH server does, so it takes the same way.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use slowhound_agent::wire::{BANNER, PULSE};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text;
use slowhound_os::process::{self, Group};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::time::timeout;

use super::client::Client;

const LONGEST_GREETING: u64 = 8192;

pub enum Route {
    Direct(String, u16),
    /// A shell command that connects its input and output to the port.
    Through(String),
}

pub enum Answer {
    Nobody,
    /// An SSH server.
    Home,
    /// With its kernel's release and command line.
    Agent(Box<Link>, String),
}

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub struct Link {
    reader: BufReader<Reader>,
    writer: Writer,
    pulsed: Instant,
    _proxy: Option<Group>,
}

impl Route {
    pub async fn of(client: &Client) -> Result<Self> {
        let mut ssh = client.ssh(&[]);
        ssh.args(["-G", "--", &client.host]);
        let ran = process::capture(&mut ssh, Duration::from_secs(30)).await?;
        Self::in_config(&ran.stdout, &client.host)
            .ok_or_else(|| Error::lab(format!("`ssh -G` failed: {}", text::tail(&ran.stderr, 2))))
    }

    fn in_config(config: &str, alias: &str) -> Option<Self> {
        let value =
            |name: &str| config.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let (host, port) = (value("hostname")?, value("port")?);
        if let Some(jumps) = value("proxyjump") {
            let (earlier, last) = jumps.rsplit_once(',').unwrap_or(("none", jumps));
            let (target, last) =
                (format!("{host}:{port}"), format!("ssh://{}", last.trim_start_matches("ssh://")));
            let config = std::env::var("SLOWHOUND_SSH_CONFIG").ok();
            let mut words = vec!["ssh", "-oBatchMode=yes"];
            words.extend(config.iter().flat_map(|it| ["-F", it]));
            if earlier != "none" {
                words.extend(["-J", earlier]);
            }
            words.extend(["-W", &target, "--", &last]);
            return Some(Self::Through(text::shell_line(words)));
        }
        let Some(command) = value("proxycommand") else {
            return Some(Self::Direct(host.to_owned(), port.parse().ok()?));
        };
        let tokens =
            [("%h", host), ("%p", port), ("%r", value("user")?), ("%n", alias.rsplit('@').next()?)];
        let filled = |part: &str| {
            tokens.iter().fold(part.to_owned(), |text, (token, value)| text.replace(token, value))
        };
        Some(Self::Through(command.split("%%").map(filled).collect::<Vec<String>>().join("%")))
    }

    pub async fn knock(&self, token: &str) -> Answer {
        let patience = Duration::from_secs(if let Self::Direct(..) = self { 2 } else { 10 });
        let banner = async {
            let mut link = self.open().await?;
            link.line().await.map(|line| (link, line))
        };
        let Ok(Some((mut link, banner))) = timeout(patience, banner).await else {
            return Answer::Nobody;
        };
        if banner != BANNER {
            return Answer::Home;
        }
        let proof = async {
            link.writer.write_all(format!("{token}\n").as_bytes()).await.ok()?;
            link.line().await
        };
        match timeout(4 * PULSE, proof).await {
            Ok(Some(proof)) => Answer::Agent(Box::new(link), proof),
            _ => Answer::Nobody,
        }
    }

    async fn open(&self) -> Option<Link> {
        match self {
            Self::Direct(host, port) => {
                let (reader, writer) =
                    TcpStream::connect((&**host, *port)).await.ok()?.into_split();
                Some(Link::new(Box::new(reader), Box::new(writer), None))
            }
            Self::Through(line) => {
                let (mut group, mut proxy) = (Group::new().ok()?, Command::new("/bin/sh"));
                proxy.args(["-c", &format!("exec {line}")]);
                proxy.stdout(Stdio::piped()).stderr(Stdio::null());
                let child = group.start_fed(&mut proxy, Stdio::piped()).ok()?;
                let (reader, writer) = (child.stdout.take()?, child.stdin.take()?);
                Some(Link::new(Box::new(reader), Box::new(writer), Some(group)))
            }
        }
    }
}

impl Link {
    fn new(reader: Reader, writer: Writer, _proxy: Option<Group>) -> Self {
        Self { reader: BufReader::new(reader), writer, pulsed: Instant::now(), _proxy }
    }

    async fn line(&mut self) -> Option<String> {
        let mut line = Vec::new();
        (&mut self.reader).take(LONGEST_GREETING).read_until(b'\n', &mut line).await.ok()?;
        line.ends_with(b"\n").then(|| String::from_utf8_lossy(&line).trim_end().to_owned())
    }

    /// Copies what comes within `patience`. False once the connection has ended.
    pub async fn relay(&mut self, to: &mut File, patience: Duration) -> Result<bool> {
        if self.pulsed.elapsed() > PULSE {
            self.pulsed = Instant::now();
            // A failure shows in the next read, after what is still to be read.
            let _ = timeout(patience, self.writer.write_all(b"\n")).await;
        }
        let bytes = match timeout(patience, self.reader.fill_buf()).await {
            Err(_) => return Ok(true),
            Ok(bytes) => bytes.unwrap_or_default(),
        };
        let length = bytes.len();
        to.write_all(bytes).or_lab("cannot keep the agent's messages")?;
        self.reader.consume(length);
        Ok(length > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_is_reached_the_way_that_ssh_goes() {
        let config = |more: &str| format!("user me\nhostname box\nport 22\n{more}");
        let way = |more: &str| match Route::in_config(&config(more), "me@b").unwrap() {
            Route::Direct(host, port) => format!("{host} {port}"),
            Route::Through(line) => line,
        };
        assert_eq!(way(""), "box 22");
        assert_eq!(way("proxycommand nc %h %p %%h %n"), "nc box 22 %h b");
        assert_eq!(
            shlex::split(&way("proxyjump a,u@c:2")).unwrap().join(" "),
            "ssh -oBatchMode=yes -J a -W box:22 -- ssh://u@c:2"
        );
    }
}
