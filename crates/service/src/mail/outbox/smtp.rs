//! One SMTP transaction. Each step has its own deadline, and only the last can leave it in doubt.

use std::fmt::Display;
use std::time::Duration;

use lettre::Address;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{self, Data, Rcpt};
use lettre::transport::smtp::extension::{ClientId, Extension, MailBodyParameter, MailParameter};
use lettre::transport::smtp::{self, SMTP_PORT, SUBMISSION_PORT, SUBMISSIONS_PORT};
use percent_encoding::percent_decode_str;
use slowhound_model::text::format;
use slowhound_store::Mail;
use tokio::time::timeout;
use url::Url;

use crate::lab::MailSettings;

// The deadlines of RFC 5321, section 4.5.3.2, in minutes.
const GREETING: u32 = 5;
const COMMAND: u32 = 5;
const DATA_INITIATION: u32 = 2;
const DATA_BLOCK: u32 = 3;
const DATA_TERMINATION: u32 = 10;

/// The mail's fate is known by then.
const PARTING: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum SmtpError {
    /// No server was reached, or it takes mail for nobody now. Nothing has left.
    Down(String),
    /// The whole mail was sent, and no answer came.
    Unknown(String),
    Deferred(String),
    /// For good: trying again would get the same answer.
    Refused(String),
}

type Sent<T> = Result<T, SmtpError>;

pub struct Server {
    url: Url,
    helo: Option<String>,
    minute: Duration,
}

impl Server {
    pub fn of(settings: &MailSettings) -> Option<Self> {
        let (url, helo) = (settings.smtp.clone()?, settings.helo.clone());
        Some(Self { url, helo, minute: Duration::from_secs(60) })
    }

    pub async fn send(&self, mail: &Mail, recipients: &[String]) -> Sent<()> {
        let address = |text: &String| {
            text.parse::<Address>().map_err(|cause| SmtpError::Refused(self.complaint(cause)))
        };
        let sender = address(&mail.sender)?;
        let recipients = recipients.iter().map(address).collect::<Sent<Vec<Address>>>()?;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let helo = self.helo.clone().unwrap_or_else(|| own_name(&host, sender.domain()));
        // A wrong password is answered as a dead address is, but before any is named.
        let connected = self.within(GREETING, self.connect(&ClientId::Domain(helo))).await;
        let mut connection = connected
            .and_then(|it| it.map_err(|cause| self.complaint(cause)))
            .map_err(SmtpError::Down)?;
        let sent = self.transact(&mut connection, mail, sender, &recipients).await;
        let _ = timeout(PARTING, connection.quit()).await;
        sent
    }

    async fn connect(&self, helo: &ClientId) -> Result<AsyncSmtpConnection, smtp::Error> {
        let (url, host) = (&self.url, self.url.host_str().unwrap_or_default());
        let host = host.trim_matches(['[', ']']);
        let tls = || TlsParameters::new(host.to_owned());
        let (wrapper, upgrade, usual_port) = match (url.scheme(), url.query()) {
            ("smtps", _) => (Some(tls()?), None, SUBMISSIONS_PORT),
            (_, Some(_)) => (None, Some(tls()?), SUBMISSION_PORT),
            (_, None) => (None, None, SMTP_PORT),
        };
        let (address, patience) = ((host, url.port().unwrap_or(usual_port)), Some(self.minute));
        let mut connection =
            AsyncSmtpConnection::connect_tokio1(address, patience, helo, wrapper, None).await?;
        if let Some(tls) = upgrade {
            connection.starttls(tls, helo).await?;
        }
        if let Some(password) = url.password() {
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let login = Credentials::new(decoded(url.username()), decoded(password));
            connection.auth(DEFAULT_MECHANISMS, &login).await?;
        }
        Ok(connection)
    }

    async fn transact(
        &self,
        connection: &mut AsyncSmtpConnection,
        mail: &Mail,
        sender: Address,
        recipients: &[Address],
    ) -> Sent<()> {
        let to = recipients.iter().map(Address::as_ref).collect::<Vec<&str>>().join(", ");
        let mut options = Vec::new();
        if !mail.message.is_ascii() {
            if !connection.server_info().supports_feature(Extension::EightBitMime) {
                return Err(SmtpError::Refused(self.complaint("it takes no 8-bit text")));
            }
            options.push(MailParameter::Body(MailBodyParameter::EightBitMime));
        }
        let opening = commands::Mail::new(Some(sender), options);
        self.step(COMMAND, &to, SmtpError::Down, connection.command(opening)).await?;
        for address in recipients {
            let naming = connection.command(Rcpt::new(address.clone(), Vec::new()));
            self.step(COMMAND, &to, SmtpError::Down, naming).await?;
        }
        self.step(DATA_INITIATION, &to, SmtpError::Down, connection.command(Data)).await?;
        // A mail of ours is small enough to be one block.
        let text = connection.message(mail.message.as_bytes());
        self.step(DATA_BLOCK + DATA_TERMINATION, &to, SmtpError::Unknown, text).await
    }

    /// `unanswered` is what it means if the server says nothing.
    async fn step<T>(
        &self,
        minutes: u32,
        to: &str,
        unanswered: fn(String) -> SmtpError,
        step: impl Future<Output = Result<T, smtp::Error>>,
    ) -> Sent<()> {
        let answer = |cause| self.complaint(format_args!("for {to}, {cause}"));
        match self.within(minutes, step).await.map_err(unanswered)? {
            Ok(_) => Ok(()),
            Err(cause) if cause.is_permanent() => Err(SmtpError::Refused(answer(cause))),
            Err(cause) if cause.is_transient() => Err(SmtpError::Deferred(answer(cause))),
            Err(cause) => Err(unanswered(self.complaint(cause))),
        }
    }

    async fn within<T>(&self, minutes: u32, step: impl Future<Output = T>) -> Result<T, String> {
        let deadline = self.minute * minutes;
        let silence =
            |_| self.complaint(format_args!("no answer in {}", format::duration(deadline)));
        timeout(deadline, step).await.map_err(silence)
    }

    fn complaint(&self, cause: impl Display) -> String {
        format!("cannot send mail through {}: {cause}", self.url.host_str().unwrap_or_default())
    }
}

/// Large relays refuse a greeting that is not a name in the DNS.
fn own_name(host: &str, senders_domain: &str) -> String {
    let is_full = |name: &&str| {
        name.rsplit_once('.')
            .is_some_and(|it| !matches!(it.1, "local" | "localdomain" | "localhost"))
    };
    [host, senders_domain].into_iter().find(is_full).unwrap_or(host).to_owned()
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;
    use slowhound_store::{Heading, Purpose};

    #[test]
    fn the_greeting_is_the_fullest_name_at_hand() {
        assert_eq!(own_name("lab.example.net", "example.org"), "lab.example.net");
        assert_eq!(own_name("lab", "example.org"), "example.org");
        assert_eq!(own_name("localhost.localdomain", "example.org"), "example.org");
        assert_eq!(own_name("lab", "localhost"), "lab");
    }

    /// To a server that never answers the line that starts so.
    async fn sent_while_silent_at(start: &'static str) -> Sent<()> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("smtp://{}", listener.local_addr().unwrap()).parse().unwrap();
        tokio::spawn(async move {
            let (reader, mut writer) = listener.accept().await.unwrap().0.into_split();
            let mut lines = BufReader::new(reader).lines();
            writer.write_all(b"220 here\r\n").await.unwrap();
            while let Ok(Some(line)) = lines.next_line().await {
                let answer = match &*line {
                    "QUIT" => return,
                    "text" => continue,
                    line if line.starts_with(start) => continue,
                    "DATA" => "354 go\r\n",
                    _ => "250 fine\r\n",
                };
                writer.write_all(answer.as_bytes()).await.unwrap();
            }
        });
        let mail = Mail {
            heading: Heading::default(),
            purpose: Purpose::Notice,
            subject: String::new(),
            sender: "bot@example.org".into(),
            recipients: vec!["a@example.org".into()],
            message: "text\r\n".into(),
        };
        let server = Server { url, helo: None, minute: Duration::from_millis(500) };
        server.send(&mail, &mail.recipients).await
    }

    #[tokio::test]
    async fn only_silence_after_the_whole_mail_leaves_its_fate_unknown() {
        let [never, naming, data, end] = ["nothing", "RCPT", "DATA", "."].map(sent_while_silent_at);
        let (never, naming, data, end) = tokio::join!(never, naming, data, end);
        assert!(never.is_ok(), "{never:?}");
        assert!(matches!(naming, Err(SmtpError::Down(_))), "{naming:?}");
        assert!(matches!(data, Err(SmtpError::Down(_))), "{data:?}");
        assert!(matches!(end, Err(SmtpError::Unknown(_))), "{end:?}");
    }
}
