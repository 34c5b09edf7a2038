//! What counts as a secret.

/// How surely a name's value is a secret.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Whatever it looks like, even several words.
    Password,
    /// Unless it is a path, or the name is a noun in a sentence.
    Token,
    /// The value of a header: a scheme or several pairs.
    Header,
    /// Only if it looks random, or the name is a variable's. Queues and labels have keys too.
    Key,
}

/// What a name ends in, in small letters and with no punctuation. The first that fits counts.
#[rustfmt::skip]
pub const NAME_ENDINGS: &[(&str, Kind)] = &[
    ("password", Kind::Password), ("passwd", Kind::Password), ("passphrase", Kind::Password), ("passcode", Kind::Password),
    ("requirepass", Kind::Password),
    ("secret", Kind::Token), ("token", Kind::Token), ("credential", Kind::Token), ("credentials", Kind::Token),
    ("signature", Kind::Token), ("dockerconfigjson", Kind::Token), ("dockercfg", Kind::Token), ("sessionid", Kind::Token),
    ("apikey", Kind::Token), ("accesskey", Kind::Token), ("accountkey", Kind::Token), ("privatekey", Kind::Token),
    ("secretkey", Kind::Token), ("certificatekey", Kind::Token), ("encryptionkey", Kind::Token), ("signingkey", Kind::Token),
    ("masterkey", Kind::Token), ("licensekey", Kind::Token), ("authkey", Kind::Token), ("sharedkey", Kind::Token),
    ("clientkey", Kind::Token), ("tlskey", Kind::Token), ("sshkey", Kind::Token), ("keydata", Kind::Token),
    ("keybase", Kind::Token), ("secretid", Kind::Token), ("subscriptionkey", Kind::Token),
    ("authorization", Kind::Header), ("cookie", Kind::Header),
];

/// A name's last word. These are too short to be taken as endings: `bypass` is no password.
#[rustfmt::skip]
pub const LAST_WORDS: &[(&str, Kind)] = &[
    ("pass", Kind::Password), ("pw", Kind::Password), ("pwd", Kind::Token), ("sig", Kind::Token), ("auth", Kind::Token),
    ("psk", Kind::Token), ("salt", Kind::Token), ("pat", Kind::Token), ("key", Kind::Key),
];

/// In a variable's name these count anywhere, as in `DB_PASSWORD_PROD`.
pub const VARIABLE_WORDS: &[&str] = &["PASSWORD", "PASSWD", "SECRET", "TOKEN"];

/// Unless the name ends in one of these, as `TOKEN_FILE` does.
pub const HARMLESS_ENDINGS: &[&str] =
    &["FILE", "PATH", "DIR", "NAME", "NAMESPACE", "TTL", "URL", "TYPE", "LENGTH", "SECONDS", "ENABLED"];

/// Values that hide nothing, and the words with which an error goes on after `token: `.
#[rustfmt::skip]
pub const PROSE: &[&str] = &[
    "true", "false", "null", "nil", "<nil>", "none", "yes", "no", "not", "unset", "empty", "required", "missing", "invalid",
    "incorrect", "wrong", "expired", "unknown", "unexpected", "unable", "unauthorized", "forbidden", "denied", "permission",
    "access", "failed", "error", "cannot", "can't", "could", "couldn't", "must", "is", "the", "open", "read", "stat", "get",
    "post", "dial", "rpc", "context", "connection", "timed", "timeout", "eof", "x509", "tls", "oauth2", "authentication",
    "illegal", "bad", "too", "secrets", "serviceaccounts",
];

pub const SCHEMES: &[&str] = &["bearer", "basic", "token", "digest", "negotiate", "apikey"];

/// How a vendor's secret begins, and the least length of the whole.
#[rustfmt::skip]
pub const PREFIXES: &[(&str, usize)] = &[
    // Clouds.
    ("AKIA", 20), ("ASIA", 20), ("AIza", 30), ("ya29.", 20), ("GOCSPX-", 20), ("dop_v1_", 30), ("LTAI", 20),
    // Code hosts and registries.
    ("ghp_", 20), ("gho_", 20), ("ghu_", 20), ("ghs_", 20), ("ghr_", 20), ("github_pat_", 24), ("glpat-", 20),
    ("glrt-", 20), ("gldt-", 20), ("dckr_pat_", 20), ("npm_", 36), ("pypi-Ag", 30), ("AKCp", 30), ("hf_", 30), ("nvapi-", 30),
    // Services.
    ("xoxb-", 20), ("xoxp-", 20), ("xoxa-", 20), ("xapp-", 20), ("sk_live_", 20), ("sk_test_", 20), ("rk_live_", 20),
    ("whsec_", 20), ("sk-", 30), ("SG.", 30), ("glsa_", 20), ("tskey-", 20), ("hvs.", 20), ("hvb.", 20),
    ("AGE-SECRET-KEY-", 20),
    // OpenShift's token; JSON and PEM in base64, as in a JWT or a kubeconfig; k0s's join token.
    ("sha256~", 20), ("eyJ", 16), ("LS0t", 16), ("H4sIA", 40),
];

/// All that follows one of these, up to the end of the word, is a secret.
pub const LEAD_INS: &[&str] =
    &["::server:", "::node:", "hooks.slack.com/services/", "$2a$", "$2b$", "$2y$", "$6$", "$argon2id$"];

/// These flags take `user:password`.
pub const USER_FLAGS: &[&str] = &["-u", "--user", "--creds", "--proxy-user"];
