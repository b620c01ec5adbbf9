//! `slowhound machines add` and `machines check`

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text;
use slowhound_model::yaml::Source;
use slowhound_runner::image::Image;
use slowhound_runner::machine::Machine;
use slowhound_runner::machine::ssh::{self, Checked, Client, Enrolment, Ssh};
use slowhound_service::lab::{MACHINES, is_name};

use super::arguments::expecting;
use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct AddArgs {
    /// As for ssh, such as root@rack-1; a user other than root needs sudo without a password
    #[arg(value_parser = expecting(ssh::parse_host))]
    host: String,
    /// [default: the host's name]
    #[arg(long)]
    name: Option<String>,
    #[arg(long, value_parser = expecting(slowhound_model::text::units::port))]
    port: Option<u16>,
    /// The private key to log in with [default: as ssh has it]
    #[arg(long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// The host's public key or its fingerprint [default: it must be in known_hosts]
    #[arg(long, value_name = "KEY")]
    host_key: Option<String>,
}

#[derive(clap::Args)]
pub struct CheckArgs {
    name: String,
    /// The image to boot [default: the machine's own]
    #[arg(long, value_name = "FILE")]
    kernel: Option<PathBuf>,
}

pub async fn add(session: &Session, args: AddArgs) -> Result<Output> {
    let lab = session.lab()?;
    let name =
        args.name.unwrap_or_else(|| args.host.rsplit('@').next().unwrap_or_default().to_owned());
    if !is_name(&name) || MACHINES.names(&lab.root).contains(&name) {
        let problem = match is_name(&name) {
            true => "is a machine already",
            false => "is no name of letters, digits and ._-",
        };
        return Err(Error::input(format!("`{}` {problem}", text::one_line(&name)))
            .hint("choose another with --name"));
    }
    let identity_file =
        args.identity.map(|it| it.canonicalize().or_input_at("read", &it)).transpose()?;
    let mut client = Client { host: args.host, port: args.port, identity_file, host_key: None };
    if let Some(given) = &args.host_key {
        client.host_key = Some(ssh::pinned_key(&client, given).await?);
    }
    let enrolment = Enrolment::of(client, |arch| lab.programs(arch).agent()).await?;

    let (config, path) =
        (format!("machines/{name}.config"), lab.root.join(format!("machines/{name}.yaml")));
    if let Some(bytes) = enrolment.config() {
        fs::write(lab.root.join(&config), bytes).or_lab_at("write", &lab.root.join(&config))?;
    }
    let (file, warnings) = (enrolment.file(&config), enrolment.warnings());
    let source = Source { name: path.display().to_string(), text: file.clone() };
    Machine::read(&name, source, &lab.root)?;
    fs::write(&path, &file).or_lab_at("write", &path)?;
    let told: String = warnings.iter().map(|it| format!("Warning: {it}.\n")).collect();
    let text = format!(
        "Wrote {}:\n\n{}\n\n{told}The lab may now reboot this machine. `slowhound machines check {name}` does so, and proves the whole cycle.\n",
        path.display(),
        text::indent(file.trim_end())
    );
    Ok(Output::new(text, json!({ "name": name, "path": path, "warnings": warnings })))
}

pub async fn check(session: &Session, args: CheckArgs) -> Result<Output> {
    let app = session.app().await?;
    let machine = app.lab.machine(&args.name)?;
    let Some(ssh) = machine.driver::<Ssh>() else {
        let name = &machine.name;
        let hint = format!("`slowhound run KERNEL --job smoke --machine {name}` tries any other");
        return Err(Error::input(format!("{name} is no `ssh` machine")).hint(hint));
    };
    let keep = |path: &PathBuf| {
        let image = Image::read(path, path)?;
        app.lab.require_fit(&machine, &image, path)?;
        Result::Ok(app.lab.image_path(&app.lab.keep_image(path, &image.bytes, &ssh.drivers)?))
    };
    let image = args.kernel.as_ref().map(keep).transpose()?;
    let directory = app.lab.state().join("checks").join(&machine.name);
    let _machine = app.inventory().occupy(&machine.name).await?;
    app.inventory().require_unreserved(&machine.name).await?;
    let _ = fs::remove_dir_all(&directory);
    let checks =
        ssh.check(&machine, &app.lab.programs(machine.arch).agent()?, image, &directory).await?;

    let line = |Checked { check, result, detail }: &Checked| {
        format!("{check:<8} {result:<8} {}\n", detail.replace('\n', "\n                  "))
    };
    let failed = checks.iter().find(|it| it.has_failed());
    let json = json!({ "machine": machine.name, "passed": failed.is_none(), "checks": checks, "logs": directory });
    let output = Output::new(checks.iter().map(line).collect::<String>(), json);
    let Some(Checked { check, .. }) = failed else { return Ok(output) };
    let error = Error::lab(format!("{} failed the check of its {check}", machine.name));
    Ok(output.failing_with(&error))
}
