//! What counts as a secret.

/// How surely a name's value is a secret.
#[derive(Clone, Copy, PartialEq)]
pub enum Secrecy {
    /// Whatever it looks like, even several words.
    Password,
    /// Unless it is a path, or the name is a noun in a sentence.
    Token,
    /// The value of a header: a scheme or several pairs.
    Header,
    /// Only if it looks random, or the name is a variable's. Queues and labels have keys too.
    Key,
    /// Only if it is no word and no number.
    Query,
}

/// What a name ends in, in the singular, in small letters and with no punctuation. The first that fits counts.
#[rustfmt::skip]
pub const NAME_ENDINGS: &[(&str, Secrecy)] = &[
    ("password", Secrecy::Password), ("passwd", Secrecy::Password), ("passphrase", Secrecy::Password), ("passcode", Secrecy::Password),
    ("pass", Secrecy::Password), ("masterauth", Secrecy::Password),
    ("secret", Secrecy::Token), ("token", Secrecy::Token), ("credential", Secrecy::Token), ("cred", Secrecy::Token),
    ("signature", Secrecy::Token), ("dockerconfigjson", Secrecy::Token), ("dockercfg", Secrecy::Token), ("sessionid", Secrecy::Token),
    ("apikey", Secrecy::Token), ("accesskey", Secrecy::Token), ("accountkey", Secrecy::Token), ("privatekey", Secrecy::Token),
    ("secretkey", Secrecy::Token), ("certificatekey", Secrecy::Token), ("encryptionkey", Secrecy::Token), ("signingkey", Secrecy::Token),
    ("masterkey", Secrecy::Token), ("licensekey", Secrecy::Token), ("authkey", Secrecy::Token), ("sharedkey", Secrecy::Token),
    ("clientkey", Secrecy::Token), ("tlskey", Secrecy::Token), ("sshkey", Secrecy::Token), ("keydata", Secrecy::Token),
    ("keybase", Secrecy::Token), ("secretid", Secrecy::Token), ("subscriptionkey", Secrecy::Token),
    ("unsealkey", Secrecy::Token), ("recoverykey", Secrecy::Token), ("appkey", Secrecy::Token), ("encrypt", Secrecy::Key),
    ("authorization", Secrecy::Header), ("cookie", Secrecy::Header),
];

/// These only end like a secret's name.
pub const OTHER_NAMES: &[&str] =
    &["bypass", "compass", "surpass", "proxypass", "firstpass", "secondpass", "askpass", "sshpass"];

/// After a secret's name these say only which one it is, or how it is written.
#[rustfmt::skip]
pub const QUALIFIERS: &[&str] = &[
    "in", "out", "b", "base", "hex", "pem", "json", "raw", "plain", "plaintext", "text", "string", "str", "value", "val", "data",
    "hash", "enc", "encoded", "content", "contents", "old", "new", "current", "previous", "primary", "secondary", "confirm",
    "confirmation", "prod", "production", "staging", "dev", "test", "admin", "root", "v",
];

/// A name's last word. These are too short to be taken as endings: `path` is no token.
#[rustfmt::skip]
pub const LAST_WORDS: &[(&str, Secrecy)] = &[
    ("pw", Secrecy::Password), ("pwd", Secrecy::Token), ("sig", Secrecy::Token), ("auth", Secrecy::Token),
    ("psk", Secrecy::Token), ("salt", Secrecy::Token), ("pat", Secrecy::Token), ("key", Secrecy::Key), ("jwt", Secrecy::Token),
    ("otp", Secrecy::Token), ("pin", Secrecy::Key), ("seed", Secrecy::Key), ("hmac", Secrecy::Key), ("community", Secrecy::Key),
];

/// These name a secret only in a URL's query.
pub const QUERY_NAMES: &[&str] = &["code", "key", "ticket", "session", "sid", "assertion"];

/// A clause with one of these says what went wrong, so that what follows its colon is the next error.
pub const FAILURE_WORDS: &[&str] = &["fail", "error", "cannot", "can't", "unable", "could not", "couldn't", "while "];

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

pub const SCHEMES: &[&str] = &["bearer", "basic", "token", "digest", "negotiate", "ntlm", "apikey"];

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
#[rustfmt::skip]
pub const LEAD_INS: &[&str] = &[
    // k3s's and MicroK8s's join tokens.
    "::server:", "::node:", ":25000/",
    // Whoever has a webhook's URL can post to it.
    "hooks.slack.com/services/", "/api/webhooks/", "/webhookb2/", "hooks.zapier.com/hooks/", "hc-ping.com/",
    // Hashed passwords.
    "$2a$", "$2b$", "$2y$", "$5$", "$6$", "$y$", "$apr1$", "$argon2id$", "{SSHA}",
];

/// A flag that ends in one of these takes `user:password`.
pub const USER_FLAGS: &[&str] = &["-u", "-U", "-user", "-login", "-account"];

/// Programs, and their flags that take a secret. `login` stands for docker's, helm's, oc's and all others.
#[rustfmt::skip]
pub const SECRET_FLAGS: &[(&[&str], &[&str])] = &[
    (&["mysql", "mysqldump", "mysqladmin", "mariadb", "mariadb-dump", "mongo", "mongosh", "mongodump", "cqlsh"], &["-p"]),
    (&["login", "sshpass", "7z", "rabbitmqadmin"], &["-p"]),
    (&["redis-cli", "valkey-cli"], &["-a"]),
    (&["ipmitool", "sqlcmd", "mosquitto_pub", "mosquitto_sub", "zip", "unzip"], &["-P"]),
    (&["ldapsearch", "ldapadd", "ldapmodify", "ldapdelete", "ldapwhoami"], &["-w"]),
    (&["snmpget", "snmpwalk", "snmpset"], &["-c", "-A", "-X"]),
    (&["openssl"], &["-k", "-K"]),
];

/// A secret follows these two words. Where the first is empty, the second counts alone, and only as it is written here.
pub const LEADING_WORDS: &[[&str; 2]] =
    &[["identified", "by"], ["vault", "login"], ["operator", "unseal"], ["", "AUTH"]];
