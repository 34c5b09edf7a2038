//! The commands during an incident: a broken config, many recordings, and mistyped names.
