//! Models go through the frontend and the backend, and come out whole or are refused with a reason.

mod bad_input;
mod external_data;
mod files;
mod naming;
mod references;
mod round_trip;
mod support;
mod text;
