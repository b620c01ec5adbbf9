//! The keys of `slowhound.yaml`.

use slowhound_model::yaml::{Block, key};
use slowhound_runner::build::BUILD_KEYS;

pub const SETTINGS_KEYS: [&Block; 9] =
    [&TOP, &TREE, &BUILD_KEYS, &SCREENING, &HEALTH, &MAIL, &SUBMISSIONS, &LIST, &OBJECTS];

pub(super) const TOP: Block = Block {
    title: "Top level",
    about: "",
    keys: &[
        key("trees", "none", "The git remotes that are [watched](serving.md)"),
        key(
            "database",
            "`state/slowhound.db`",
            "`postgres://...` or `sqlite:PATH`. PostgreSQL needs its `hstore` and `pgcrypto` \
             extensions available",
        ),
        key(
            "objects",
            "none",
            "The directory or S3 bucket through which [hosts](hosts.md#the-object-store) share \
             files",
        ),
        key("lease", "`60s`", "How long a host may be silent before another takes its work"),
        key("pools", "none", "By name, lists of [like machines](hosts.md#pools)"),
        key("min_effect", "`1%`", "A smaller change is never reported"),
        key(
            "max_boots",
            "`60`",
            "The budget of one comparison, both sides counted. A search may take ten times that, \
             and one check three times",
        ),
        key("build", "", "How kernels are [built](builds.md)"),
        key(
            "builders",
            "`1`",
            "How many kernels are built at once. More pay off with several like machines or \
             branches. Each has its own checkout, and a branch keeps to one",
        ),
        key(
            "programs",
            "on `PATH`",
            "By suite: its program, or the directory of its programs. `tools` is for mkfs, mdadm \
             and mkswap",
        ),
        key("screening", "", "The first look at a [pushed head](serving.md#screening)"),
        key("health", "", "The checks of [the machines' health](operating.md#machines-health)"),
        key("disk_limit", "`100G`", "For [`state/`](operating.md#the-disk)"),
        key("listen", "`127.0.0.1:8080`", "Where [the pages](pages.md) and the API are, or `none`"),
        key(
            "proxied",
            "`false`",
            "Whether [a proxy](pages.md#behind-a-proxy) stands before them, whose `X-Forwarded-For` then counts for the rate",
        ),
        key("requests_per_minute", "`1200`", "The [limit](limits.md) for one address"),
        key(
            "webhook_secret_file",
            "none",
            "A file with one line of at least 16 characters, for [the webhook](operating.md#http)",
        ),
        key(
            "public_url",
            "none",
            "Where others reach `listen`. Reports link to their [page](pages.md) there, unless \
             the tree is private and the mail leaves the lab",
        ),
        key("mail", "", "How [mail](mail.md) leaves and arrives"),
        key("submissions", "", "What [submitted code](untrusted.md) may do"),
    ],
};

pub(super) const TREE: Block = Block {
    title: "Each of `trees`",
    about: "",
    keys: &[
        key("name", "required", "As pages and mail show it"),
        key("url", "required", "A path, or anything that git can fetch without a prompt"),
        key("branches", "`[master]`", "`*` stands for anything"),
        key("deny_branches", "none", "These are not fetched"),
        key(
            "max_age",
            "none",
            "A head that was committed longer ago, such as `30d`, is not tested",
        ),
        key(
            "upstream",
            "`false`",
            "Its release tags serve all trees, and a culprit in it counts as merged",
        ),
        key(
            "base",
            "the newest release",
            "A tag or `TREE:BRANCH` to [compare heads with](serving.md#the-base)",
        ),
        key("releases", "`true`", "Whether new [releases](serving.md#releases) are measured"),
        key("budget", "none", "Machine time in 24 hours, such as `8h`"),
        key("schedule", "every 15 minutes", "Five crontab fields, in UTC"),
        key("jobs", "`[smoke]`", "Every job runs on every machine"),
        key("machines", "`[qemu-counted]`", "Machines or [pools](hosts.md#pools)"),
        key("build", "the lab's", "Overrides it key by key"),
        key("mail_to", "nobody", "The addresses that get reports"),
        key(
            "mail_authors",
            "`false`",
            "Also [the author and the maintainers](mail.md#who-gets-a-report)",
        ),
        key("mail_tested", "`false`", "Also a mail for each head in which nothing new was found"),
        key(
            "mail_summary",
            "`releases`, if they are measured",
            "The new tags whose [summary](summaries.md#by-mail) is mailed: `releases`, \
             `candidates` too, or `never`",
        ),
        key("summary_to", "`mail_to`", "The addresses that get summaries"),
        key(
            "visibility",
            "`private`",
            "Or `public`: anybody may read [its pages](pages.md#who-sees-what), and mailing lists \
             are told",
        ),
        key("regzbot", "`false`", "Its mail carries [regzbot's commands](mail.md#the-outbox)"),
    ],
};

pub(super) const SCREENING: Block = Block {
    title: "`screening`",
    about: "",
    keys: &[
        key("time", "`30m`", "What one screening boot may take"),
        key("runtime", "`30s`", "The longest `runtime` of a case in it"),
    ],
};

pub(super) const HEALTH: Block = Block {
    title: "`health`",
    about: "",
    keys: &[
        key("every", "`1d`", "How often the reference kernel runs"),
        key("tolerance", "`3%`", "How far it may move"),
    ],
};

pub(super) const MAIL: Block = Block {
    title: "`mail`",
    about: "",
    keys: &[
        key("from", "`slowhound@localhost`", "The sender, and the `Reported-by:` line"),
        key(
            "owner",
            "the `mail_to` of the tree concerned",
            "Who hears of the lab's own trouble, of commands that wait, and of a loss with no \
             culprit. If it is set, mail about the lab is not moderated",
        ),
        key(
            "smtp",
            "none",
            "`smtp://[USER[:PASSWORD]@]HOST[:PORT]` or `smtps://...`. STARTTLS is required except \
             on loopback, where `?tls=required` asks for it. `SSL_CERT_FILE` names other \
             authorities",
        ),
        key(
            "helo",
            "the host's full name, or else the domain of `from`",
            "The name with which the lab greets that server",
        ),
        key("smtp_password_file", "none", "One line, in place of a password in the URL"),
        key("send", "`moderated`", "Each mail waits for `outbox approve`. Or `automatic`"),
        key(
            "daily_cap",
            "`50`",
            "Mails in 24 hours. More wait, but for those that the owner approves or that are \
             about the lab",
        ),
        key(
            "opt_out",
            "nobody",
            "Addresses that get only answers to their own mail. `*` stands for anything",
        ),
        key(
            "archive",
            "none",
            "The public-inbox of a list that is in every public tree's `mail_to`. Their `Closes:` \
             lines point there, and else to `public_url`; with neither there is no link",
        ),
        key("inbox", "none", "A Maildir of the lab's own, read every minute"),
        key(
            "allow",
            "nobody",
            "Who may give commands in [replies](mail.md#replies), beside `owner`",
        ),
        key("authserv_id", "none", "The mail server whose `Authentication-Results` are believed"),
    ],
};

pub(super) const SUBMISSIONS: Block = Block {
    title: "`submissions`",
    about: "",
    keys: &[
        key(
            "allow_urls",
            "none",
            "Where branches may be fetched from: `https`, `http` or `git`, with `*` only in the \
             path. Git follows no redirect there, and uses no credential helper",
        ),
        key("jobs", "`[smoke]`", "For a submission that names none"),
        key("machines", "`[qemu-counted]`", "For a submission that names none"),
        key(
            "sandbox_paths",
            "none",
            "What any build in [the sandbox](builds.md#the-sandbox) may read beside the system and its toolchain",
        ),
        key("lists", "none", "The [mailing lists](untrusted.md#lists) whose patches are tested"),
    ],
};

pub(super) const LIST: Block = Block {
    title: "Each of `submissions.lists`",
    about: "",
    keys: &[
        key("name", "required", "As pages and mail show it"),
        key("url", "required", "That of its public-inbox"),
        key("paths", "all", "Only a series that changes a path with one of these starts is tested"),
        key("jobs", "those of `submissions`", "What its series are tested with"),
        key("machines", "those of `submissions`", "Where they are tested"),
        key("mail_to", "nobody", "Who gets the answers"),
        key("mail_authors", "`false`", "Also a series' author"),
    ],
};

pub(super) const OBJECTS: Block = Block {
    title: "`objects`, as a map",
    about: "",
    keys: &[
        key("url", "required", "`s3://BUCKET[/PREFIX]`"),
        key("endpoint", "Amazon's", "The server, such as `https://s3.example.org`"),
        key("region", "`$AWS_REGION`, `$AWS_DEFAULT_REGION` or `us-east-1`", "The bucket's region"),
        key("key_id_file", "`$AWS_ACCESS_KEY_ID`", "A file with the key's id"),
        key("secret_file", "`$AWS_SECRET_ACCESS_KEY`", "A file with its secret"),
        key(
            "session_token_file",
            "`$AWS_SESSION_TOKEN`",
            "A file with the token of a temporary key",
        ),
    ],
};
