//! The built program, against recordings and against a fake node whose servers the tests start.

mod api_load;
mod commands;
mod custom;
mod defaults;
mod fake;
mod floods;
mod gates;
mod limits;
mod lost_evidence;
mod metrics;
mod on_call;
mod openapi;
mod own_errors;
mod peers;
mod probes;
mod program;
mod prompts;
mod publish;
mod recipes;
mod recordings;
mod released;
mod routes;
mod secrets;
mod stalls;
mod stress;
mod watches;
