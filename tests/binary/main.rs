//! The built program, against recordings and against a fake node whose servers the tests start.

mod commands;
mod fake;
mod gates;
mod on_call;
mod peers;
mod probes;
mod program;
mod recordings;
mod routes;
