-- Only BIGINT, DOUBLE PRECISION and TEXT, which sqlx's Any driver reads alike on both engines.
-- {id} stands for the engine's automatic key. Times are seconds since 1970. A body is JSON.
-- Rows are only ever added, except where they have a state, when raw output is read again, and
-- when an import is removed.

CREATE TABLE tickets (
    id {id},
    slot TEXT NOT NULL,
    ticket_key TEXT NOT NULL,
    tree TEXT,
    machine TEXT NOT NULL,
    lane TEXT NOT NULL,
    body TEXT NOT NULL,
    -- Both null while it is open.
    outcome TEXT,
    closed_at BIGINT
);
CREATE INDEX tickets_by_slot ON tickets (slot, id);
CREATE INDEX tickets_by_closing ON tickets (closed_at);

CREATE TABLE requests (
    id {id},
    -- Equal for requests that ask the same; serial counts the repeats.
    request_key TEXT NOT NULL,
    serial BIGINT NOT NULL,
    title TEXT NOT NULL,
    tree TEXT,
    machine TEXT NOT NULL,
    -- Both null for a request from the command line.
    ticket_id BIGINT REFERENCES tickets (id),
    stage TEXT,
    -- BASE..HEAD if all that it asks is to compare these commits.
    compared TEXT,
    body TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (request_key, serial)
);
CREATE INDEX requests_by_ticket ON requests (ticket_id);
CREATE INDEX requests_by_tree ON requests (tree, id);
CREATE INDEX requests_by_comparison ON requests (compared);

CREATE TABLE cancellations (
    request_id BIGINT PRIMARY KEY REFERENCES requests (id),
    created_at BIGINT NOT NULL
);

-- The place makes a second planner's write fail, here and in tasks.
CREATE TABLE decisions (
    request_id BIGINT NOT NULL REFERENCES requests (id),
    place BIGINT NOT NULL,
    kind TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (request_id, place)
);
CREATE INDEX endings ON decisions (request_id, kind) WHERE kind IN ('finish', 'abandon');

CREATE TABLE tasks (
    id {id},
    request_id BIGINT NOT NULL REFERENCES requests (id),
    place BIGINT NOT NULL,
    body TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (request_id, place)
);

-- The key makes a task that runs twice count once.
CREATE TABLE task_ends (
    task_id BIGINT PRIMARY KEY REFERENCES tasks (id),
    body TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX task_ends_by_time ON task_ends (created_at);

CREATE TABLE kernels (
    id {id},
    recipe TEXT NOT NULL,
    commit_hash TEXT NOT NULL,
    layout BIGINT NOT NULL,
    image_digest TEXT NOT NULL,
    seconds DOUBLE PRECISION NOT NULL,
    missing_options TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX kernels_by_recipe ON kernels (recipe, commit_hash);

CREATE TABLE boots (
    id {id},
    task_id BIGINT NOT NULL REFERENCES tasks (id),
    kernel TEXT NOT NULL,
    kernel_release TEXT,
    seconds DOUBLE PRECISION NOT NULL,
    failure TEXT,
    directory TEXT NOT NULL,
    -- The machine as the kernel saw it.
    snapshot TEXT NOT NULL
);
CREATE INDEX boots_by_task ON boots (task_id);
CREATE INDEX boots_by_kernel ON boots (kernel, task_id);

CREATE TABLE runs (
    id {id},
    boot_id BIGINT NOT NULL REFERENCES boots (id),
    case_name TEXT NOT NULL,
    series TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    raw_output TEXT NOT NULL,
    -- The suite that read the raw output; null if something else settled the status.
    reader TEXT,
    evidence TEXT NOT NULL
);
CREATE INDEX runs_by_boot ON runs (boot_id);
CREATE INDEX runs_by_series ON runs (series, id, boot_id);

CREATE TABLE samples (
    id {id},
    run_id BIGINT NOT NULL REFERENCES runs (id),
    metric TEXT NOT NULL,
    value DOUBLE PRECISION NOT NULL,
    unit TEXT NOT NULL,
    better TEXT NOT NULL
);
CREATE INDEX samples_by_run ON samples (run_id);

CREATE TABLE findings (
    id {id},
    -- Equal for the same kind of change at the same commits.
    finding_key TEXT NOT NULL UNIQUE,
    -- Both follow from its events.
    state TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE events (
    id {id},
    finding_id BIGINT NOT NULL REFERENCES findings (id),
    body TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX events_by_finding ON events (finding_id);

-- What each request that confirmed a finding measured.
CREATE TABLE evidence (
    id {id},
    finding_id BIGINT NOT NULL REFERENCES findings (id),
    request_id BIGINT NOT NULL REFERENCES requests (id),
    body TEXT NOT NULL,
    UNIQUE (finding_id, request_id)
);

CREATE TABLE mails (
    id {id},
    -- Equal for mails that would tell the same people the same.
    mail_key TEXT NOT NULL UNIQUE,
    finding_id BIGINT REFERENCES findings (id),
    tree TEXT,
    message_id TEXT NOT NULL,
    state TEXT NOT NULL,
    body TEXT NOT NULL,
    delivery TEXT NOT NULL,
    -- When the server first took it for anybody.
    sent_at BIGINT,
    created_at BIGINT NOT NULL
);
CREATE INDEX mails_by_message_id ON mails (message_id);
CREATE INDEX mails_by_state ON mails (state, id);
CREATE INDEX mails_by_finding ON mails (finding_id);

-- Mail that came in.
CREATE TABLE replies (
    id {id},
    -- A mail that arrives twice is one reply.
    message_id TEXT NOT NULL UNIQUE,
    finding_id BIGINT REFERENCES findings (id),
    state TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX replies_by_finding ON replies (finding_id);

CREATE TABLE submissions (
    id {id},
    -- Equal for those that ask the same, and for the versions of one series.
    submission_key TEXT NOT NULL,
    line TEXT NOT NULL,
    -- The one that it is meant to fix.
    finding_id BIGINT,
    body TEXT NOT NULL,
    -- Null until all its tickets are closed.
    conclusion TEXT,
    created_at BIGINT NOT NULL
);
CREATE INDEX submissions_by_line ON submissions (line);
CREATE INDEX submissions_by_finding ON submissions (finding_id);

CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    address TEXT,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

-- The config and the guest of a request that made a finding, for its bundle.
CREATE TABLE blueprints (
    request_id BIGINT PRIMARY KEY REFERENCES requests (id),
    body TEXT NOT NULL
);

-- Results from a file, in the form of a JSON export.
CREATE TABLE imports (
    id {id},
    source TEXT NOT NULL,
    results BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    body TEXT NOT NULL
);

-- A row for each result of each import, by which it is known again in any format.
CREATE TABLE imported (
    digest TEXT NOT NULL,
    import_id BIGINT NOT NULL REFERENCES imports (id),
    PRIMARY KEY (digest, import_id)
);

-- Small things that `serve` remembers by name: a tree's last poll, a machine's health.
CREATE TABLE marks (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- What the object store holds. A shelf is the directory that a name lies in.
CREATE TABLE parcels (
    id {id},
    name TEXT NOT NULL UNIQUE,
    shelf TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    bytes BIGINT NOT NULL,
    used_at BIGINT NOT NULL
);
CREATE INDEX parcels_by_shelf ON parcels (shelf, id);

-- Rights that one process has at a time, on PostgreSQL. The time is by the database's clock.
CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    token BIGINT NOT NULL,
    host TEXT NOT NULL,
    host_name TEXT NOT NULL,
    lapses_at DOUBLE PRECISION NOT NULL
);
