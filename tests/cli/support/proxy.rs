//! Proxies on loopback: a real nginx, and one that notes each request and can answer in its server's place.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, thread};

use super::{Background, Lab, free_port, write};

/// With its address. `directives` stand beside a bare `proxy_pass`.
pub fn nginx(lab: &Lab, url: &str, directives: &str) -> (Background, String) {
    let port = free_port();
    let directory = lab.scratch.path().join(format!("nginx-{port}"));
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path {it};"))
        .concat();
    let server =
        format!("listen 127.0.0.1:{port}; location / {{ proxy_pass {url}; {directives} }}");
    write(
        &directory.join("nginx.conf"),
        &format!(
            "daemon off; user root; master_process off; pid pid; events {{}} http {{ access_log off; {scratch} server {{ {server} }} }}"
        ),
    );
    let mut nginx = Command::new("nginx");
    nginx.env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap()));
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory);
    (Background::listening(&mut nginx, port), format!("http://127.0.0.1:{port}"))
}

#[derive(Default)]
struct Notes {
    heads: Vec<String>,
    /// A part of a request's first line, and the answer to it.
    answer: Option<(String, String)>,
}

pub struct Proxy {
    pub port: u16,
    notes: Arc<Mutex<Notes>>,
}

impl Proxy {
    pub fn before(server: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let this = Self { port: listener.local_addr().unwrap().port(), notes: Arc::default() };
        let notes = Arc::clone(&this.notes);
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| drop(pass_on(client, server, &notes)))
        });
        this
    }

    /// `status` may go on with headers.
    pub fn answer(&self, part: &str, status: &str, body: &str) {
        let answer = format!(
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        self.notes.lock().unwrap().answer = Some((part.to_owned(), answer));
    }

    pub fn pass_all(&self) {
        self.notes.lock().unwrap().answer = None;
    }

    /// The heads of those since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.notes.lock().unwrap().heads)
    }
}

fn pass_on(mut client: TcpStream, server: u16, notes: &Mutex<Notes>) -> io::Result<()> {
    let (mut reader, mut body) = (BufReader::new(&client), Vec::new());
    let mut head = Vec::new();
    // A client that gives up an upload leaves requests half sent, and the server would wait for the rest.
    loop {
        let mut line = String::new();
        reader.read_line(&mut line)?;
        match line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof)? {
            "" => break,
            line => head.push(line.to_owned()),
        }
    }
    let Some(first) = head.first() else { return Ok(()) };
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    body.resize(length.unwrap_or(0), 0);
    reader.read_exact(&mut body)?;

    notes.lock().unwrap().heads.push(head.join("\n"));
    let answer = notes.lock().unwrap().answer.clone();
    if let Some((_, answer)) = answer.filter(|it| first.contains(&it.0)) {
        return client.write_all(answer.as_bytes());
    }
    let mut server = TcpStream::connect(("127.0.0.1", server))?;
    write!(server, "{}\r\nConnection: close\r\n\r\n", head.join("\r\n"))?;
    server.write_all(&body)?;
    io::copy(&mut server, &mut client).map(drop)
}
