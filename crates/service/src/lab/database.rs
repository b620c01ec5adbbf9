//! Changes `database` and `objects` in the settings, and leaves the rest of the file as its owner wrote it.

use std::fs;
use std::io::Write;

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::yaml::{self, Source};
use slowhound_store::Database;
use url::Url;

use super::Lab;
use super::search_path::read_source;
use super::settings::Settings;
use super::values::{DATABASE_FILE, SETTINGS_FILE};

impl Lab {
    /// The new text of the file, which is known to say that.
    pub fn settings_with_database(&self, url: &str) -> Result<(String, Database)> {
        let is_postgres = |it: &Url| matches!(it.scheme(), "postgres" | "postgresql");
        let parsed = Url::parse(url).ok().filter(is_postgres);
        let parsed = parsed.ok_or_else(|| Error::input("expected postgres://USER@HOST/NAME"))?;
        if parsed.password().is_some() || parsed.query_pairs().any(|pair| pair.0 == "password") {
            let error = Error::input("anybody on this host can read a password on a command line");
            return Err(error.hint("put it in ~/.pgpass or PGPASSWORD"));
        }
        let Source { name, text } = read_source(&self.root.join(SETTINGS_FILE))?;
        let others = text.lines().filter(|line| !line.starts_with("database:"));
        let line = format!("database: {}", serde_json::json!(url));
        let text: String = others.chain([&*line]).map(|line| format!("{line}\n")).collect();
        match self.settings_in(&name, &text).map(|settings| settings.database) {
            Ok(database) if database == Database::Postgres(url.to_owned()) => Ok((text, database)),
            _ => Err(Error::input(format!("cannot add `database` to {name}"))
                .hint("write each of its keys at the start of a line, without braces around them")),
        }
    }

    /// The new text of the file, in which `database` and `objects` are comments.
    pub fn settings_for_one_host(&self) -> Result<String> {
        let Source { name, text } = read_source(&self.root.join(SETTINGS_FILE))?;
        let mut is_within = false;
        let disabled = |line: &str| {
            if !line.is_empty() && !line.starts_with([' ', '\t', '#']) {
                is_within =
                    matches!(line.split(':').next().map(str::trim), Some("database" | "objects"));
            }
            format!("{}{line}\n", if is_within && !line.is_empty() { "# " } else { "" })
        };
        let text: String = text.lines().map(disabled).collect();
        let own = Database::Sqlite(self.root.join(DATABASE_FILE));
        if self.settings_in(&name, &text).is_ok_and(|it| it.database == own && it.objects.is_none())
        {
            return Ok(text);
        }
        let error = Error::input(format!("cannot take `database` and `objects` out of {name}"));
        Err(error.hint("remove them yourself, and try again"))
    }

    fn settings_in(&self, name: &str, text: &str) -> Result<Settings> {
        let source = Source { name: name.to_owned(), text: text.to_owned() };
        Settings::read(&yaml::single_document(source)?, &self.root)
    }

    pub fn replace_settings(&self, text: &str) -> Result<()> {
        let path = self.root.join(SETTINGS_FILE);
        let replace = || {
            let path = path.canonicalize()?;
            let mut fresh = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&self.root))?;
            fresh.write_all(text.as_bytes())?;
            fresh.as_file().set_permissions(fs::metadata(&path)?.permissions())?;
            fresh.as_file().sync_all()?;
            fresh.persist(path).map(drop).map_err(|failed| failed.error)
        };
        replace().or_lab_at("write", &path)
    }
}
