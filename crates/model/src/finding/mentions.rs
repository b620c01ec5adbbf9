//! What a commit's message says of other commits and of reports.

/// Hashes are in lower case, and may be shortened.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mentions {
    /// Each with the subject that it quotes, which outlasts a rebase.
    pub fixes: Vec<(String, Option<String>)>,
    /// The addresses in `Closes:` and `Link:` lines, with percent signs decoded.
    pub closes: Vec<String>,
    pub reverts: Vec<String>,
    /// The mainline commit that this one is a backport of.
    pub upstream: Option<String>,
}

impl Mentions {
    pub fn of(message: &str) -> Self {
        let mut mentions = Self::default();
        // Stable breaks `This reverts commit A which is commit B upstream.` before the second hash.
        let message = message.replace("which is\ncommit", "which is commit");
        for line in message.lines().skip(1).map(str::trim) {
            if let Some(rest) = after(line, "fixes:") {
                let rest = after(rest, "commit").unwrap_or(rest);
                mentions.fixes.extend(hash_in(rest).map(|(hash, rest)| (hash, quoted_in(rest))));
            } else if let Some(rest) = after(line, "closes:").or(after(line, "link:")) {
                mentions.closes.extend(rest.split_whitespace().next().map(decoded));
            } else if let Some(rest) = after(line, "this reverts commit") {
                let hashes =
                    rest.split("which is commit").filter_map(|part| hash_in(part.trim_start()));
                mentions.reverts.extend(hashes.map(|found| found.0));
            } else if mentions.upstream.is_none() {
                mentions.upstream = upstream_in(line);
            }
        }
        mentions
    }
}

fn after<'a>(line: &'a str, start: &str) -> Option<&'a str> {
    let (own, rest) = line.split_at_checked(start.len())?;
    own.eq_ignore_ascii_case(start).then(|| rest.trim_start())
}

fn hash_in(text: &str) -> Option<(String, &str)> {
    let (hash, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_hexdigit()).unwrap_or(text.len()));
    let is_hash = crate::text::is_hash(hash) && !rest.starts_with(char::is_alphanumeric);
    is_hash.then(|| (hash.to_ascii_lowercase(), rest.trim_start()))
}

fn quoted_in(text: &str) -> Option<String> {
    let inner = text.strip_prefix('(')?.strip_suffix(')')?;
    Some(inner.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(inner).to_owned())
}

/// `commit HASH upstream.` or `[ Upstream commit HASH ]`.
fn upstream_in(line: &str) -> Option<String> {
    if let Some(rest) = after(line, "[") {
        return Some(hash_in(after(rest, "upstream commit")?)?.0);
    }
    let (hash, rest) = hash_in(after(line, "commit")?)?;
    after(rest, "upstream").map(|_| hash)
}

/// Archives write the `@` of a Message-ID either way, and have several views of one mail.
fn decoded(address: &str) -> String {
    let without_fragment = address.trim_matches(['<', '>']).split('#').next();
    let address = without_fragment.unwrap_or_default().trim_end_matches('/');
    let mail = ["/T", "/t", "/raw"].iter().find_map(|view| address.strip_suffix(view));
    mail.unwrap_or(address).replace("%40", "@")
}
