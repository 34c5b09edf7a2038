//! What `wait` shows while it waits.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::console::Channel;
use crate::console::Output;
use crate::render::Document;
use crate::report::Verdict;

const SPINNER_TICK: Duration = Duration::from_millis(120);

/// A live line on a terminal, and otherwise one plain line for each change.
pub struct ProgressLine {
    spinner: Option<ProgressBar>,
    said: String,
    quiet: bool,
    /// With `jsonl`: the verdict and the troubled checks, as last printed.
    printed: Option<String>,
}

impl ProgressLine {
    pub fn new(output: Option<Output>) -> ProgressLine {
        let is_jsonl = output == Some(Output::Jsonl);
        let is_live = !is_jsonl
            && std::io::stderr().is_terminal()
            && anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").ok().filter(|_| is_live);
        let spinner = style.map(|style| ProgressBar::new_spinner().with_style(style).with_message("probing"));
        spinner.iter().for_each(|spinner| spinner.enable_steady_tick(SPINNER_TICK));
        ProgressLine {
            spinner,
            said: String::new(),
            quiet: is_jsonl || output == Some(Output::Brief),
            printed: is_jsonl.then(String::new),
        }
    }

    pub fn say(&mut self, line: String) {
        if line != self.said {
            // For `systemctl status` of nodeready-wait@.service.
            let _ = sd_notify::notify(&[sd_notify::NotifyState::Status(&line)]);
        }
        match &self.spinner {
            Some(spinner) => spinner.set_message(line.clone()),
            None if line != self.said && !self.quiet => {
                drop(Channel::Stderr.write(&Document::text(&format!("waiting: {line}"))))
            }
            None => {}
        }
        self.said = line;
    }

    pub fn show(&mut self, verdict: &Verdict) {
        let Some(printed) = &mut self.printed else { return };
        let troubles: Vec<_> =
            verdict.obstacles().iter().map(|it| (&it.id, &it.reason, &it.summary, it.transient)).collect();
        let news = format!("{:?} {troubles:?}", verdict.state);
        if std::mem::replace(printed, news) != *printed {
            let _ = Channel::Stdout.write(&Document::event(Some("change"), verdict));
        }
    }

    pub fn finish(&self) {
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
    }
}
