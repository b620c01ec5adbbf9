//! The command line: one file for each command.

mod analyze;
mod answer;
mod arguments;
mod backfill;
mod backup;
mod bisect;
mod bisect_list;
mod boots;
mod cancel;
mod compare;
mod cover;
mod culprits;
mod demo;
mod doctor;
mod enrol;
mod export;
mod findings;
mod gc;
mod history;
mod import;
mod inbox;
mod init;
mod jobs;
mod ladder;
mod logs;
mod machines;
mod manual;
mod measuring;
mod migrate;
mod outbox;
mod output;
mod owed;
mod plan;
mod program;
mod programs;
mod recipients;
mod remote;
mod reproduce;
mod run;
mod running;
mod schema;
mod serve;
mod session;
mod sources;
mod status;
mod submit;
mod suites;
mod summary;
mod terminal;
mod tokens;
mod vary;
mod worker;
mod writing;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use futures::future::{BoxFuture, LocalBoxFuture, OptionFuture};
use serde_json::json;
use slowhound_model::error::{Code, Context, Error, Result};
use slowhound_model::text;
use slowhound_runner::build;
use slowhound_service::lab::parse_web_address;
use tokio::signal::unix::{Signal, SignalKind, signal};

use arguments::expecting;
use output::Output;
use remote::RemoteLab;
use session::Session;
use terminal::{LogFormat, Terminal};

const EXIT_STATUS_HELP: &str = "Exit status: 0 the work was done, whatever the verdict; \
    2 bad input; 3 a fault of the lab; 130 interrupted. \
    With --check: 1 a regression; 4 inconclusive or not covered.";

/// Finds the commit that made Linux slower
#[derive(Parser)]
#[command(name = "slowhound", version, after_help = EXIT_STATUS_HELP, max_term_width = 100)]
struct Cli {
    /// The lab's directory [default: this one if it has a slowhound.yaml, else
    /// ~/.local/state/slowhound]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    lab: Option<PathBuf>,
    /// Print one JSON document on standard output
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Ask the lab at this address, with the token in $SLOWHOUND_TOKEN if that is set
    #[arg(long, global = true, value_name = "URL", help_heading = "Global options")]
    #[arg(value_parser = expecting(parse_web_address))]
    remote: Option<String>,
    /// Read the token from this file instead
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    token_file: Option<PathBuf>,
    /// The form of the log on standard error
    #[arg(long, global = true, value_name = "FORMAT", help_heading = "Global options")]
    #[arg(default_value = "text")]
    log_format: LogFormat,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Plant a slowdown in real Linux, and watch slowhound find it
    Demo(demo::Args),
    /// Compare kernels, each a git revision, an image or a package
    Compare(compare::Args),
    /// Find the commit, or the kernel of a list, that changed a result
    Bisect(bisect::Args),
    /// Run a job on one kernel and show its numbers
    Run(run::Args),
    /// Test a branch or a patch series before it is merged
    Submit(submit::Args),
    /// Measure a report's commit against its parent, on your own machine
    Reproduce(reproduce::Args),
    /// Find where stored results changed along a branch
    History(history::Args),
    /// Sum up a release: what needs a decision, what changed, and what was covered
    Summary(summary::Args),
    /// Compare systems from result files, or from the lab's stored results
    Analyze(analyze::Args),
    /// Add result files to the lab's history
    Import(import::Args),
    /// Write results as CSV, JSON, Phoronix XML or KCIDB
    Export(export::Args),
    /// Watch the lab's trees, bisect what changes, send the reports, and serve the pages
    Serve(serve::Args),
    /// Measure past releases, each against the one before it
    Backfill(backfill::Args),
    /// Build kernels and drive machines for other slowhound processes
    Worker(worker::Args),
    /// Show confirmed changes, and settle them
    Findings(OrList<findings::Command>),
    /// Show the differences that no finding explains, and accept them
    Owed(OrList<owed::Command>),
    /// List, show, approve and drop mail
    Outbox(OrList<outbox::Command>),
    /// List and show replies, and approve or drop their commands
    Inbox(OrList<inbox::Command>),
    /// Show whom a commit concerns, by its tags, MAINTAINERS and .mailmap
    Recipients(recipients::Args),
    /// Make, list and revoke tokens, for the pages, the API and submitting
    #[command(subcommand)]
    Tokens(tokens::Command),
    /// List, expand and check jobs
    #[command(subcommand)]
    Jobs(jobs::Command),
    /// List the suites, or read a benchmark's output anew
    #[command(subcommand)]
    Suites(suites::Command),
    /// Show the machines and their health, or quarantine, reserve or release one
    Machines(OrList<machines::Command>),
    /// List or refresh the lab's copies of benchmark programs
    Programs(OrList<programs::Command>),
    /// Show the queue, the load and the latest requests, or the log of one request
    Status(status::Args),
    /// Stop a request, or take a ticket out of the queue
    Cancel(cancel::Args),
    /// Drop old kernels and logs until the lab fits its disk limit
    Gc(gc::Args),
    /// Copy all that the lab could not make again, even while it runs
    Backup(backup::Args),
    /// Make a backup the lab, in place of its original
    Restore,
    /// Move the lab from SQLite into PostgreSQL, whole
    Migrate(migrate::Args),
    /// Show what a request's boots recorded: the machine, the set-up, the monitors and the output
    Boots(boots::Args),
    /// List a request's consoles, logs and raw output, fetched from whichever host made them
    Logs(logs::Args),
    /// Print the JSON Schema of a kind of file, for editors
    Schema(schema::Args),
    /// Make a lab
    Init(init::Args),
    /// Total what the trees want of the machines, against their hours and the budgets
    Plan,
    /// Check that the lab has what its trees need, and say how to install what is missing
    Doctor(doctor::Args),
    /// Print the reference of the commands or the settings, or write the man pages
    #[command(subcommand)]
    Manual(manual::Command),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// What slowhound runs in its sandbox; it is not part of the interface
    #[command(hide = true)]
    SandboxedBuild,
}

// A subcommand that may be left out, and is then `list`. Clap would show a doc comment as help.
#[derive(clap::Args)]
struct OrList<T: Subcommand> {
    #[command(subcommand)]
    command: Option<T>,
}

impl<T: Subcommand> OrList<T> {
    fn is_list_or(&self, is_other: impl Fn(&T) -> bool) -> bool {
        self.command.as_ref().is_none_or(is_other)
    }
}

impl Command {
    /// The others send, fetch, boot or delete.
    fn works_on_a_backup(&self) -> bool {
        use findings::Command::{Bundle, List, Reproducer, Show};
        match self {
            Self::Outbox(it) => it.is_list_or(|it| {
                matches!(it, outbox::Command::List | outbox::Command::Show { .. })
            }),
            Self::Inbox(it) => {
                it.is_list_or(|it| matches!(it, inbox::Command::List | inbox::Command::Show { .. }))
            }
            Self::Findings(it) => it.is_list_or(|it| {
                matches!(it, List { .. } | Show { .. } | Bundle { .. } | Reproducer { .. })
            }),
            Self::Machines(it) => it.is_list_or(|it| matches!(it, machines::Command::List)),
            Self::Owed(it) => it.is_list_or(|it| matches!(it, owed::Command::List)),
            Self::Programs(it) => it.is_list_or(|it| matches!(it, programs::Command::List)),
            Self::Tokens(it) => matches!(it, tokens::Command::List),
            Self::History(_) | Self::Summary(_) | Self::Analyze(_) | Self::Export(_) => true,
            Self::Status(_) | Self::Boots(_) | Self::Logs(_) | Self::Recipients(_) => true,
            Self::Jobs(_) | Self::Suites(_) | Self::Schema(_) | Self::Doctor(_) | Self::Plan => {
                true
            }
            Self::Backup(_) | Self::Restore => true,
            _ => false,
        }
    }

    fn works_remotely(&self) -> bool {
        matches!(
            self,
            Self::Submit(_)
                | Self::History(_)
                | Self::Summary(_)
                | Self::Analyze(_)
                | Self::Export(_)
                | Self::Findings(_)
                | Self::Owed(_)
                | Self::Outbox(_)
                | Self::Inbox(_)
                | Self::Machines(_)
                | Self::Status(_)
                | Self::Cancel(_)
                | Self::Boots(_)
                | Self::Logs(_)
        )
    }
}

impl Output {
    /// For a command that has results to show and failed as well.
    fn failing_with(mut self, error: &Error) -> Self {
        self.json["error"] = json!(error);
        Self { status: status_of(error), ..self }
    }
}

fn status_of(error: &Error) -> u8 {
    match error.code {
        Code::BadInput => 2,
        Code::LabFault => 3,
        Code::Interrupted => 130,
    }
}

pub fn main() -> ExitCode {
    let (json, outcome) = match Cli::try_parse() {
        Ok(cli) => (cli.json, execute(cli)),
        Err(usage) if usage.use_stderr() && std::env::args_os().any(|word| word == "--json") => {
            (true, Err(Error::input(usage.to_string().trim_start_matches("error: ").trim())))
        }
        Err(usage) => usage.exit(),
    };
    let output = outcome.unwrap_or_else(|error| Output::new("", json!({})).failing_with(&error));
    let shown = if json { format!("{:#}\n", output.json) } else { text::printable(&output.text) };
    let written = io::stdout().write_all(shown.as_bytes());
    if let Some(message) = output.json["error"]["message"].as_str() {
        let _ = writeln!(io::stderr(), "error: {}", text::printable(message));
    }
    match written {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            let _ = writeln!(io::stderr(), "error: cannot write the output: {cause}");
            ExitCode::from(3)
        }
        _ => ExitCode::from(output.status),
    }
}

/// Dropping the runtime on return drops every worker, which ends the processes that it started.
fn execute(cli: Cli) -> Result<Output> {
    let is_daemon = matches!(
        &cli.command,
        Command::Worker(_) | Command::Serve(serve::Args { once: false, .. })
    );
    let is_comparison = matches!(cli.command, Command::Compare(_));
    let remote = match (&cli.remote, cli.token_file.as_deref()) {
        (Some(url), token_file) => Some(RemoteLab::open(url, token_file)?),
        (None, Some(_)) => return Err(Error::input("--token-file is only for --remote")),
        (None, None) => None,
    };
    if remote.is_some() && !cli.command.works_remotely() {
        return Err(session::only_local());
    }
    let session = Session {
        lab_option: cli.lab,
        remote,
        wants_json: cli.json,
        takes_backup: cli.command.works_on_a_backup(),
        terminal: Terminal::start(is_daemon, cli.log_format),
        hangups: Default::default(),
        request: Default::default(),
        ladder: Default::default(),
        opened: Default::default(),
    };
    tokio::runtime::Runtime::new().or_lab("cannot start")?.block_on(async {
        let listen = |kind: SignalKind| signal(kind).or_lab("cannot handle signals");
        let (mut interrupt, mut terminate) =
            (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let mut hangup = is_daemon.then(|| listen(SignalKind::hangup())).transpose()?;
        let mut work = dispatch(&session, cli.command);
        let mut draining: Option<BoxFuture<()>> = None;
        loop {
            tokio::select! {
                outcome = &mut work => {
                    session.leave(false).await;
                    return outcome;
                }
                Some(Some(())) = OptionFuture::from(hangup.as_mut().map(Signal::recv)) => session.hangups.notify_one(),
                Some(()) = OptionFuture::from(draining.as_mut()) => break,
                _ = interrupt.recv() => break,
                _ = terminate.recv() => {
                    if !is_daemon || draining.replace(Box::pin(session.drain())).is_some() {
                        break;
                    }
                }
            }
        }
        drop(work);
        session.leave(true).await;
        if is_daemon {
            return Ok(Output::new("", json!({})));
        }
        let error = Error::new(Code::Interrupted, "interrupted").hint("the same command carries on from here");
        if !is_comparison {
            return Err(error);
        }
        // A second signal does not wait for a sick database.
        tokio::select! {
            so_far = compare::so_far(&session) => match so_far {
                Ok(Some((output, _))) => Ok(output.failing_with(&error)),
                _ => Err(error),
            },
            _ = interrupt.recv() => Err(error),
            _ = terminate.recv() => Err(error),
        }
    })
}

/// Each is boxed, since one function that held them all would be slow to compile.
fn dispatch(session: &Session, command: Command) -> LocalBoxFuture<'_, Result<Output>> {
    match command {
        Command::Demo(args) => Box::pin(demo::run(session, args)),
        Command::Compare(args) => Box::pin(compare::run(session, args)),
        Command::Bisect(args) => Box::pin(bisect::run(session, args)),
        Command::Run(args) => Box::pin(run::run(session, args)),
        Command::History(args) => Box::pin(history::run(session, args)),
        Command::Summary(args) => Box::pin(summary::run(session, args)),
        Command::Analyze(args) => Box::pin(analyze::run(session, args)),
        Command::Import(args) => Box::pin(import::run(session, args)),
        Command::Export(args) => Box::pin(export::run(session, args)),
        Command::Serve(args) => Box::pin(serve::run(session, args)),
        Command::Worker(args) => Box::pin(worker::run(session, args)),
        Command::Findings(it) => Box::pin(findings::run(session, it.command)),
        Command::Owed(it) => Box::pin(owed::run(session, it.command)),
        Command::Outbox(it) => Box::pin(outbox::run(session, it.command)),
        Command::Inbox(it) => Box::pin(inbox::run(session, it.command)),
        Command::Submit(args) => Box::pin(submit::run(session, args)),
        Command::Reproduce(args) => Box::pin(reproduce::run(session, args)),
        Command::Recipients(args) => Box::pin(recipients::run(session, args)),
        Command::Tokens(command) => Box::pin(tokens::run(session, command)),
        Command::SandboxedBuild => Box::pin(async {
            let (text, status) = build::build_inside().await?;
            Ok(Output { text, json: json!({}), status })
        }),
        Command::Jobs(command) => Box::pin(jobs::run(session, command)),
        Command::Suites(command) => Box::pin(suites::run(session, command)),
        Command::Boots(args) => Box::pin(boots::run(session, args)),
        Command::Logs(args) => Box::pin(logs::run(session, args)),
        Command::Schema(args) => Box::pin(async move { schema::run(session, args) }),
        Command::Machines(it) => Box::pin(machines::run(session, it.command)),
        Command::Backfill(args) => Box::pin(backfill::run(session, args)),
        Command::Cancel(args) => Box::pin(cancel::run(session, args)),
        Command::Gc(args) => Box::pin(gc::run(session, args)),
        Command::Backup(args) => Box::pin(backup::run(session, args)),
        Command::Restore => Box::pin(backup::restore(session)),
        Command::Migrate(args) => Box::pin(migrate::run(session, args)),
        Command::Programs(it) => Box::pin(programs::run(session, it.command)),
        Command::Status(args) => Box::pin(status::run(session, args)),
        Command::Init(args) => Box::pin(init::run(session, args)),
        Command::Plan => Box::pin(plan::run(session)),
        Command::Doctor(args) => Box::pin(async { Ok(doctor::run(session, args).await) }),
        Command::Manual(command) => Box::pin(async move { manual::run(command, Cli::command()) }),
        Command::Completions { shell } => Box::pin(async move {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "slowhound", &mut script);
            let script = String::from_utf8_lossy(&script);
            Ok(Output::new(&script, json!({ "script": script })))
        }),
    }
}
