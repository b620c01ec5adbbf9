//! How fast a full lab's pages answer while it bisects.

use std::fs;
use std::io::{Read, Result, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::prelude::*;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::lab::Lab;

/// Of each page, at least. A bisection is repeated for as long as they go on.
const ROUNDS: usize = 200;
const HARMLESS_COMMITS: usize = 500;

/// Each `{name}` is drawn anew for each visit.
const PAGES: [&str; 21] = [
    "",
    "findings",
    "findings?state=fixed&suite=micro&q={word}&cursor={finding}",
    "findings/{finding}",
    "findings.atom",
    "series",
    "series/{series}",
    "series/{series}?from={commit}",
    "comparison?kernel={commit}&kernel={commit}",
    "comparison?request={comparison}&hide_noisy=6",
    "releases",
    "releases/{release}",
    "requests",
    "requests?cursor={request}",
    "requests/{request}",
    "requests/{running}",
    "requests/{bisection}",
    "requests/{bisection}/logs",
    "machines",
    "outbox",
    "outbox/1",
];

struct Server {
    address: String,
    token: String,
}

impl Server {
    /// The body, and the milliseconds from connecting to its last byte.
    fn get(&self, path: &str, has_token: bool) -> Result<(String, f64)> {
        let (started, mut answer) = (Instant::now(), String::new());
        let mut stream = TcpStream::connect(&self.address)?;
        let token = if has_token {
            format!("Authorization: Bearer {}\r\n", self.token)
        } else {
            String::new()
        };
        let request =
            format!("GET /{path} HTTP/1.1\r\nHost: lab\r\n{token}Connection: close\r\n\r\n");
        stream.write_all(request.as_bytes())?;
        stream.read_to_string(&mut answer)?;
        let milliseconds = 1e3 * started.elapsed().as_secs_f64();
        assert!(answer.starts_with("HTTP/1.1 200"), "{path}: {answer}");
        Ok((answer.split_once("\r\n\r\n").unwrap().1.to_owned(), milliseconds))
    }

    fn api(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.get(&format!("api/v1/{path}"), true)?.0)?)
    }
}

/// Makes the branch `planted`, and returns the slow commit in its middle.
fn plant(lab: &Lab) -> Result<String> {
    let master = lab.git(&["rev-parse", "master"]);
    let harmless = || (0..HARMLESS_COMMITS / 2).for_each(|_| lab.push("master", "master"));
    harmless();
    let slow = lab.commit("mmap", 100, "mmap: slow it down")?;
    harmless();
    lab.git(&["branch", "--force", "planted", "master"]);
    lab.git(&["update-ref", "refs/heads/master", &master]);
    Ok(slow)
}

pub fn measure(lab: &Lab) -> Result<()> {
    let name = format!("reader-{}", std::process::id());
    let token: Value = serde_json::from_slice(
        &lab.command(&["tokens", "add", &name, "--role=owner"]).output()?.stdout,
    )?;
    let log = lab.root.join("log");
    let mut daemon = lab.daemon(&["--listen=127.0.0.1:0"])?;
    let address = loop {
        sleep(Duration::from_millis(100));
        if let Some((_, rest)) = fs::read_to_string(&log)?.split_once("listening on http://") {
            break rest.split('"').next().unwrap().to_owned();
        }
    };
    let server = Server { address, token: token["token"].as_str().unwrap().to_owned() };
    let measured = visit(lab, &server, Pid::from_child(&daemon));
    kill_process(Pid::from_child(&daemon), Signal::INT)?;
    daemon.wait().and(measured)
}

fn visit(lab: &Lab, server: &Server, daemon: Pid) -> Result<()> {
    let rows = |query: &str| -> Result<Vec<String>> {
        Ok(lab.sql(query)?.lines().map(str::to_owned).collect())
    };
    let latest_request = || -> Result<String> {
        Ok(server.api("requests?limit=1")?["requests"][0]["id"].to_string())
    };
    let commits = lab.git(&["rev-list", "--first-parent", "-n", "8000", "v6.60"]);
    let of_trees = "FROM evidence JOIN requests r ON r.id = request_id WHERE r.tree > ''";
    let mut names = [
        ("{finding}", rows(&format!("SELECT finding_id {of_trees}"))?),
        ("{request}", rows("SELECT id FROM requests WHERE tree > ''")?),
        ("{comparison}", rows("SELECT id FROM requests WHERE compared > ''")?),
        ("{bisection}", rows(&format!("SELECT DISTINCT request_id {of_trees}"))?),
        ("{series}", rows("SELECT series FROM runs GROUP BY series HAVING COUNT(*) > 8000")?),
        ("{commit}", commits.lines().map(str::to_owned).collect()),
        ("{release}", ["v6.60", "v6.60-rc3", "v6.59", "v6.58"].map(str::to_owned).into()),
        ("{word}", ["brk", "slow+down", "linux:master", "v6.60"].map(str::to_owned).into()),
        ("{running}", Vec::new()),
    ];
    let (mut rng, mut times) = (StdRng::seed_from_u64(1), vec![Vec::new(); PAGES.len()]);
    let mut round = || -> Result<()> {
        names[8].1 = vec![latest_request()?];
        for (page, times) in PAGES.iter().zip(&mut times) {
            let mut path = (*page).to_owned();
            for (name, values) in &names {
                for value in values.sample(&mut rng, 2) {
                    path = path.replacen(name, value, 1);
                }
            }
            let has_token =
                page.starts_with("outbox") || page.contains("{running}") || rng.random();
            times.push(server.get(&path, has_token)?.1);
        }
        Ok(())
    };

    let slow = plant(lab)?;
    let bisect = |meanwhile: &mut dyn FnMut() -> Result<()>| -> Result<String> {
        let line = "bisect master planted --job sixty --case micro-1s-mmap --machine scripted";
        let mut command = lab.command(&line.split(' ').collect::<Vec<&str>>());
        command.arg("--repo").arg(&lab.repository).stdout(Stdio::piped()).stderr(Stdio::null());
        let (started, mut bisection) = (Instant::now(), command.spawn()?);
        while bisection.try_wait()?.is_none() {
            meanwhile()?;
        }
        let answer: Value = serde_json::from_slice(&bisection.wait_with_output()?.stdout)?;
        assert_eq!(answer["culprits"][0]["commit"], slow, "{answer}");
        Ok(format!("{:.1} s and {} boots", started.elapsed().as_secs_f64(), answer["boots"]))
    };
    let mut pause = || {
        sleep(Duration::from_millis(50));
        Ok(())
    };
    println!("\nThe first bisection, with its builds: {}.", bisect(&mut pause)?);
    println!("Again, with no visitor: {}.", bisect(&mut pause)?);
    let mut rounds = 0;
    while rounds < ROUNDS {
        let took = bisect(&mut || round().map(|()| rounds += 1))?;
        println!("With a visitor who never pauses: {took}.");
    }

    println!(
        "\n| Page, {rounds} times each | Median, ms | 95th percentile | Slowest |\n|---|---|---|---|"
    );
    for (page, mut times) in PAGES.iter().zip(times) {
        times.sort_by(f64::total_cmp);
        let [median, high, slowest] =
            [0.5, 0.95, 1.0].map(|share| times[(share * rounds as f64).ceil() as usize - 1]);
        println!("| `/{page}` | {median:.0} | {high:.0} | {slowest:.0} |");
    }
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.as_raw_nonzero()))?;
    println!("\n{}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap());
    Ok(())
}
