//! A copy of the database as it was at one moment, taken while others write to it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::process::Command;
use url::Url;

use super::{Database, Store};
use crate::error::{Context, Error, Result};
use crate::{process, text};

const DEADLINE: Duration = Duration::from_secs(12 * 3600);

impl Store {
    /// Returns the file, in the given directory.
    pub async fn copy_into(&self, directory: &Path) -> Result<PathBuf> {
        let Database::Postgres(url) = &self.database else {
            let file = directory.join("slowhound.db");
            let copy = sqlx::query("VACUUM INTO $1").bind(file.to_string_lossy().into_owned());
            copy.execute(&self.pool).await?;
            return Ok(file);
        };
        let mut url = Url::parse(url).or_lab("cannot read the database's address")?;
        let (mut dump, file) = (Command::new("pg_dump"), directory.join("slowhound.dump"));
        // Anybody can read a command line.
        let is_password = |pair: &(String, String)| pair.0 == "password";
        let (secrets, others): (Vec<_>, Vec<_>) =
            url.query_pairs().into_owned().partition(is_password);
        let written =
            url.password().map(|it| percent_encoding::percent_decode_str(it).decode_utf8_lossy());
        let passwords =
            written.map(String::from).into_iter().chain(secrets.into_iter().map(|it| it.1));
        dump.envs(passwords.map(|password| ("PGPASSWORD", password)));
        let _ = url.set_password(None);
        url.query_pairs_mut().clear().extend_pairs(others);
        dump.args(["--format=custom", "--no-password", "--dbname", url.as_str(), "--file"])
            .arg(&file);
        let captured = process::capture(&mut dump, DEADLINE).await?;
        match captured.status.success() {
            true => Ok(file),
            false => {
                Err(Error::lab(format!("pg_dump failed: {}", text::tail(&captured.stderr, 3))))
            }
        }
    }
}
