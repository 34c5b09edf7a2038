//! The commands that an incident needs go on with the sound part of a config that has errors.

use super::arguments::Arguments;
use super::config_files;
use super::installation::Installation;
use crate::config::{Config, keys};
use crate::console::complain;
use crate::http::client::{Client, Refusal};

/// What a command cannot do without.
#[derive(Clone, Copy)]
pub enum Need {
    /// It asks the daemon, which keeps the last config that had no error.
    Verdict,
    /// It reads or writes where these keys say.
    Keys(&'static [&'static str]),
}

impl Need {
    pub const HOST: Need = Need::Keys(&[keys::HOST_ROOT.name]);
    pub const HISTORY: Need = Need::Keys(&[keys::HOST_ROOT.name, keys::STATE_DIRECTORY.name]);
    pub const SILENCES: Need =
        Need::Keys(&[keys::HOST_ROOT.name, keys::STATE_DIRECTORY.name, keys::HTTP_CONTROL_SOCKET.name]);

    fn unmet_by(self, config: &Config, daemon_answers: bool) -> Option<String> {
        config.flaws.iter().find_map(|flaw| match self {
            Need::Verdict => (flaw.may_change_verdict && !daemon_answers).then(|| flaw.message.clone()),
            Need::Keys(keys) => {
                let place = flaw.places_in_doubt.iter().find(|place| keys.contains(place))?;
                Some(format!("{}. So `{place}` is not known, and this command needs it", flaw.message))
            }
        })
    }
}

pub struct SoundPart {
    pub config: Config,
    needs_same_config: bool,
}

impl SoundPart {
    pub async fn load(arguments: &Arguments, need: Need) -> Result<SoundPart, String> {
        let mut config = config_files::load_sound_part(arguments.config.as_deref(), &arguments.listen)?;
        let warnings: Vec<String> = config.flaws.iter().map(|flaw| flaw.message.clone()).collect();
        // Another file may be meant to ask more of the node than the usual daemon does.
        let has_own_daemon = arguments.config.as_ref().is_none_or(|file| *file == Installation::detect().config_file)
            || config.get(&keys::HTTP_CONTROL_SOCKET).is_some()
            || config.get(&keys::HTTP_LISTEN).is_some();
        let answer = match has_own_daemon && !warnings.is_empty() {
            true => Some(Client { config: &config, needs_same_config: true }.report().await),
            false => None,
        };
        if matches!(answer, Some(Ok(_))) {
            // The sound part is the very config that is in force.
            config.flaws.clear();
        }
        if let Some(why) = need.unmet_by(&config, matches!(answer, Some(Ok(_) | Err(Refusal::OtherConfig)))) {
            return Err(why);
        }
        warnings.iter().for_each(|why| warn(why));
        Ok(SoundPart { needs_same_config: arguments.config.is_some() && config.is_whole(), config })
    }

    pub fn daemon(&self) -> Client<'_> {
        Client { config: &self.config, needs_same_config: self.needs_same_config }
    }
}

/// A wrong config must neither open a gate nor keep it from being removed.
pub fn for_gate(arguments: &Arguments) -> Config {
    let loaded = config_files::load_sound_part(arguments.config.as_deref(), &arguments.listen);
    let mut config =
        loaded.inspect_err(|why| complain(&format!("going on without the config: {why}"))).unwrap_or_default();
    config.flaws.drain(..).for_each(|flaw| warn(&flaw.message));
    config
}

fn warn(why: &str) {
    complain(&format!("going on without this part of the config: {why}"));
}
