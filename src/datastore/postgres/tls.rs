//! Reaches a PostgreSQL server as the driver would, with the driver's own TLS, so that the meter can read the messages.

use futures::FutureExt;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx_core::net::tls::{self, CertificateInput, TlsConfig};
use sqlx_core::net::{Socket, SocketIntoBox};
use url::Url;

use crate::address::parameter;
use crate::datastore::meter::{dial, send};

const ASK_FOR_TLS: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";

pub fn socket_name(options: &PgConnectOptions) -> String {
    format!(".s.PGSQL.{}", options.get_port())
}

/// `url` is needed for what `options` won't give back.
pub async fn connect(options: &PgConnectOptions, url: &Url) -> sqlx::Result<Box<dyn Socket>> {
    let (host, mode) = (options.get_host().trim_matches(['[', ']']), options.get_ssl_mode());
    let folder = options.get_socket().cloned().or_else(|| host.starts_with('/').then(|| host.into()));
    let file = folder.map(|folder| folder.join(socket_name(options)));
    let mut socket = dial(file, parameter(url, "hostaddr").as_deref().unwrap_or(host), options.get_port()).await?;
    if matches!(mode, PgSslMode::Disable | PgSslMode::Allow) {
        return Ok(socket);
    }
    send(&mut socket, ASK_FOR_TLS).await?;
    let mut answer = [0];
    socket.read(&mut &mut answer[..]).await?;
    match (&answer, mode) {
        (b"S", _) => {}
        (b"N", PgSslMode::Prefer) => return Ok(socket),
        (b"N", _) => return Err(sqlx::Error::Tls("the server does not offer TLS".into())),
        _ => return Err(std::io::Error::other("the server did not answer as PostgreSQL does").into()),
    }
    let [authority, certificate, key] = ["sslrootcert", "sslcert", "sslkey"]
        .map(|name| parameter(url, name).map(|path| CertificateInput::File(path.into())));
    let config = TlsConfig {
        accept_invalid_certs: matches!(mode, PgSslMode::Prefer | PgSslMode::Require),
        accept_invalid_hostnames: !matches!(mode, PgSslMode::VerifyFull),
        root_cert_path: authority.as_ref(),
        client_cert_path: certificate.as_ref(),
        client_key_path: key.as_ref(),
    };
    let connector = tls::connector(config).await?;
    tls::handshake(socket, host, &connector, SocketIntoBox).boxed().await
}
