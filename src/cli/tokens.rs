//! `slowhound tokens`

use lettre::message::Mailbox;
use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::message::new_token;
use slowhound_model::text::format;
use slowhound_model::text::table::Table;
use slowhound_model::text::units::Parsed;
use slowhound_service::lab::{Listen, is_name, parse_mailbox};
use slowhound_store::Role;

use super::arguments::expecting;
use super::output::Output;
use super::session::Session;
use crate::web;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the tokens
    List,
    /// Make a token, and print it this once
    Add {
        #[arg(value_parser = expecting(name))]
        name: String,
        /// Who gets the answers to its submissions; for the role `mail`, whose commands it proves
        #[arg(long, value_parser = expecting(parse_mailbox), required_if_eq("role", "mail"))]
        address: Option<Mailbox>,
        #[arg(long, default_value = "submitter")]
        role: Role,
    },
    /// Print a link that signs the owner in to the pages, once
    Link,
    /// Sign every browser out, and end the links that have not been used
    SignOut,
    /// End a token
    Revoke {
        #[arg(value_parser = expecting(name))]
        name: String,
    },
}

fn name(text: &str) -> Parsed<String> {
    is_name(text).then(|| text.to_owned()).ok_or("a name of letters, digits and ._-")
}

pub async fn run(session: &Session, command: Command) -> Result<Output> {
    let (lab, store) = session.store().await?;
    match command {
        Command::List => {}
        Command::Link => {
            let address = match lab.settings.listen {
                Listen::At(address) => address,
                Listen::Usual | Listen::Nowhere => Listen::USUAL,
            };
            let link = web::sign_in_link(&lab.settings, &store, address, "").await?;
            return Ok(Output::new(format!("{link}\n"), json!({ "link": link })));
        }
        Command::SignOut => {
            store.sign_all_out().await?;
            return Ok(Output::new("Every browser is signed out.\n", json!({})));
        }
        Command::Revoke { name } => store.revoke_token(&name).await?,
        Command::Add { name, address, role } => {
            let secret = new_token(rand::random());
            store.add_token(&name, role, address.map(|it| it.email.to_string()), &secret).await?;
            let json = json!({ "name": name, "role": role, "token": secret });
            return Ok(Output::new(format!("{secret}\n"), json));
        }
    }
    let (tokens, mut table) =
        (store.tokens().await?, Table::new(&["name", "role", "address", "made (UTC)", "revoked"]));
    for token in &tokens {
        let revoked = token.revoked_at.map_or_else(|| "-".to_owned(), format::time);
        let (address, made) = (token.address.as_deref(), format::time(token.created_at));
        table.row(&[&token.name, token.role.word(), address.unwrap_or("-"), &made, &revoked]);
    }
    Ok(Output::new(table.or("No tokens."), json!({ "tokens": tokens })))
}
