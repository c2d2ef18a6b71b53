//! `token` and `audit`. The comments on the flags are the help text.

use clap::Subcommand;

use super::output::{Output, print_aside};
use super::session::gather;
use super::{Exit, Session};
use crate::definition::Parsed;
use crate::operation::Error;
use crate::operation::calls::admin::{CreateToken, ListAudit, ListTokens, RevokeToken};
use crate::outcome::Role;
use crate::report;
use crate::store::Store;
use crate::value::Duration;

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it once
    Create {
        /// It stands for its holder in reviews and in the audit trail
        name: String,
        /// What its holder may do
        #[arg(long, ignore_case = true)]
        role: Role,
        /// How long it lasts, as in 90d [default: until it is revoked]
        #[arg(long, value_name = "DURATION")]
        expires: Option<Duration>,
        /// Its holder's login on the forge, by which a Resource's `access` judges what they do in the form
        #[arg(long, value_name = "LOGIN")]
        forge_login: Option<String>,
    },
    /// List the tokens
    List,
    /// End a token and its sign-ins at once
    Revoke {
        /// The token's name
        name: String,
    },
}

pub async fn token(command: TokenCommand, session: &Session) -> Result<Exit, Error> {
    let left = match command {
        TokenCommand::Create { name, role, expires, forge_login } => {
            // The first token may be made before the controller is ever started.
            if session.server.is_none() {
                Store::create(&session.state).await?.close().await;
            }
            let made = session.call(CreateToken { name, role, expires: expires.map(Parsed), forge_login }).await?;
            print_aside("Keep this token now: only its hash is stored.\n");
            Output::Token(&made).print(session.format, || format!("{}\n", made.token));
            return Ok(Exit::Fine);
        }
        TokenCommand::List => session.call(ListTokens {}).await?,
        TokenCommand::Revoke { name } => session.call(RevokeToken { name }).await?,
    };
    Output::Tokens { tokens: &left.tokens }.print(session.format, || report::access::tokens(&left.tokens));
    Ok(Exit::Fine)
}

pub async fn audit(limit: u32, session: &Session) -> Result<Exit, Error> {
    let audit = gather(limit, async |cursor, limit| {
        session.call(ListAudit { cursor, limit }).await.map(|it| (it.audit, it.next))
    })
    .await?;
    Output::Audit { audit: &audit }.print(session.format, || report::access::audit(&audit));
    Ok(Exit::Fine)
}
