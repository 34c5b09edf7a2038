//! Durations and times, as people type them.
