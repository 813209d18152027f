//! `mcp register`, `login`, `logout` and `bridge`.

mod bridge;
mod credential;
mod login;
pub mod register;

pub use self::login::sign_in;
use crate::args::Clients;
use crate::failure::Result;
use crate::report::{Format, Report};

pub async fn run(verb: Clients, _: Format) -> Result<Report> {
    match verb {
        Clients::Register(options) => register::run(&options),
        Clients::Login(options) => sign_in(&options).await,
        Clients::Logout { url } => login::sign_out(&url).await,
        Clients::Bridge { url } => bridge::run(url).await,
    }
}
