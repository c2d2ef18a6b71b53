//! Plain text over SMTP.

use mail_send::mail_builder::MessageBuilder;
use mail_send::mail_builder::headers::raw::Raw;
use mail_send::smtp::message::Parameters;
use mail_send::{SmtpClient, SmtpClientBuilder};
use tokio::io::{AsyncRead, AsyncWrite};
use url::Url;

use super::{Message, SendError, wording};
use crate::address::decoded;
use crate::definition::NotifierSpec;
use crate::words::one_line;

const USAGE: &str =
    "its `url` must be `smtp://HOST` or `smtps://HOST`, and only `smtp` takes `?tls=required` or `?tls=none`";

#[derive(Debug, PartialEq)]
enum Tls {
    Implicit,
    /// By STARTTLS, which the server must offer.
    Upgraded,
    None,
}

pub async fn send(url: &Url, spec: &NotifierSpec, message: &Message) -> Result<(), SendError> {
    let (host, port, tls) = server(url).ok_or_else(|| SendError::new(USAGE))?;
    let mut server = SmtpClientBuilder::new(host.to_owned(), port).map_err(SendError::new)?;
    if let Some(password) = url.password() {
        server = server.credentials((decoded(url.username()), decoded(password)));
    }
    match tls {
        Tls::None => hand_over(server.connect_plain().await?, spec, message).await,
        _ => hand_over(server.implicit_tls(tls == Tls::Implicit).connect().await?, spec, message).await,
    }
}

/// Mail to another machine is never sent in the clear unless the URL says so.
fn server(url: &Url) -> Option<(&str, u16, Tls)> {
    let host = url.host_str()?.trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
    let (port, tls) = match (url.scheme(), url.query()) {
        ("smtps", None) => (465, Tls::Implicit),
        ("smtp", None) if is_local => (25, Tls::None),
        ("smtp", None | Some("tls=required")) => (587, Tls::Upgraded),
        ("smtp", Some("tls=none")) => (25, Tls::None),
        _ => return None,
    };
    Some((host, url.port().unwrap_or(port), tls))
}

async fn hand_over(
    mut client: SmtpClient<impl AsyncRead + AsyncWrite + Unpin>,
    spec: &NotifierSpec,
    message: &Message,
) -> Result<(), SendError> {
    let (from, to) = (spec.from.as_deref().unwrap_or_default(), &spec.to.0);
    let mail = MessageBuilder::new()
        .message_id(format!("{}@{}", message.id, from.rsplit('@').next().unwrap_or_default()))
        .from(("Tallyline", from))
        .to(to.iter().map(String::as_str).collect::<Vec<_>>())
        .subject(wording::subject(message))
        .header("Auto-Submitted", Raw::new("auto-generated"))
        .text_body(wording::text(message));
    client.mail_from(from, &Parameters::new()).await?;
    let mut refused = 0;
    for address in to {
        match client.rcpt_to(address, &Parameters::new()).await {
            // One mailbox that is gone for good must not silence the others.
            Err(mail_send::Error::UnexpectedReply(reply)) if reply.code >= 500 && refused + 1 < to.len() => {
                tracing::warn!("the mail server refuses {address}, with the code {}", reply.code);
                refused += 1;
            }
            other => other?,
        }
    }
    client.data(mail.write_to_vec().map_err(SendError::new)?).await?;
    // The server has the mail, whatever comes of the goodbye.
    let _ = client.quit().await;
    Ok(())
}

impl From<mail_send::Error> for SendError {
    fn from(error: mail_send::Error) -> Self {
        Self::new(one_line(&error.to_string(), 1_000))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_server_gets_mail_in_the_clear_by_default() {
        for (url, wanted) in [
            ("smtp://mail.example.com", Some((587, Tls::Upgraded))),
            ("smtp://localhost.example.com:25", Some((25, Tls::Upgraded))),
            ("smtps://mail.example.com", Some((465, Tls::Implicit))),
            ("smtp://mail.example.com?tls=none", Some((25, Tls::None))),
            ("smtp://[::1]:2525", Some((2525, Tls::None))),
            ("smtp://localhost?tls=required", Some((587, Tls::Upgraded))),
            ("smtp://mail.example.com?tls=maybe", None),
            ("https://mail.example.com", None),
        ] {
            assert_eq!(server(&url.parse().unwrap()).map(|(_, port, tls)| (port, tls)), wanted, "{url}");
        }
    }
}
