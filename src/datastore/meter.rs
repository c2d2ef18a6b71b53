//! Cuts a connection on which one row, or one error, goes far past the limit.
//!
//! The drivers make room for a whole message, of up to a gigabyte, before they show any of it, and take no socket of
//! ours. So they are pointed at a private socket, from which a task relays to the server.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::future::BoxFuture;
use sqlx_core::net::{Socket, SocketHost, SocketIntoBox, connect_tcp, connect_uds};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

use super::{DatastoreError, LONGEST_ROW};

/// A message is longer than its values, and a count runs ahead of the driver. Whoever gets a row holds the exact limit.
const CUT_AT: usize = 2 * LONGEST_ROW;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Meter {
    is_cut: Arc<AtomicBool>,
    relay: Option<AbortOnDropHandle<io::Result<()>>>,
}

/// Looks at the next bytes from the server. To cut the connection, it says how many of them may still pass.
pub trait Gauge: Send + 'static {
    fn cut(&mut self, bytes: &[u8]) -> Option<usize>;
}

/// For a protocol that is not read here: the bytes that have come since the driver last gave up a row.
#[derive(Clone, Default)]
pub struct SinceLastRow(Arc<AtomicUsize>);

/// For PostgreSQL's protocol without TLS, in which each message starts with a letter and its length.
#[derive(Default)]
pub struct MessageLengths {
    head: Vec<u8>,
    rest_of_body: usize,
}

impl SinceLastRow {
    pub fn reset(&self) {
        self.0.store(0, Relaxed);
    }
}

impl Gauge for SinceLastRow {
    fn cut(&mut self, bytes: &[u8]) -> Option<usize> {
        (self.0.fetch_add(bytes.len(), Relaxed) > CUT_AT).then_some(0)
    }
}

impl Gauge for MessageLengths {
    fn cut(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = self.rest_of_body;
        while let Some(byte) = bytes.get(at) {
            self.head.push(*byte);
            if let [_, a, b, c, d] = self.head[..] {
                let length = u32::from_be_bytes([a, b, c, d]) as usize;
                if length > CUT_AT {
                    return Some(at);
                }
                self.head.clear();
                at += length.saturating_sub(4);
            }
            at += 1;
        }
        self.rest_of_body = at - bytes.len();
        None
    }
}

/// A connection to the server's socket file if it has one, else to its port.
pub async fn dial(file: Option<PathBuf>, host: &str, port: u16) -> sqlx::Result<Box<dyn Socket>> {
    match file {
        Some(file) => connect_uds(file, SocketIntoBox).await,
        None => connect_tcp(SocketHost::Str(host), port, SocketIntoBox).await,
    }
}

pub async fn send(socket: &mut Box<dyn Socket>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match socket.write(bytes).await? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => bytes = &bytes[count..],
        }
    }
    socket.flush().await
}

impl Meter {
    /// Has `driver` connect to the socket `name` in the folder that it is given, or without one straight to the server.
    pub async fn connect<C, F: Future<Output = sqlx::Result<C>>>(
        server: BoxFuture<'_, sqlx::Result<Box<dyn Socket>>>,
        gauge: impl Gauge,
        name: &str,
        driver: impl FnOnce(Option<&Path>) -> F,
    ) -> sqlx::Result<(C, Self)> {
        let meter = Self::default();
        #[cfg(unix)]
        match listen(name) {
            Ok((folder, listener)) => {
                let (server, is_cut) = (server.await?, meter.is_cut.clone());
                let relay = async move {
                    let (driver, _) = listener.accept().await?;
                    drop(listener);
                    relay(server, driver, gauge, &is_cut).await
                };
                let relay = AbortOnDropHandle::new(tokio::spawn(relay));
                return match driver(Some(folder.path())).await {
                    Ok(connection) => Ok((connection, Self { relay: Some(relay), ..meter })),
                    // The driver only sees the relay hang up, as it does on a wrong certificate.
                    Err(sqlx::Error::Io(seen)) if seen.kind() != io::ErrorKind::InvalidData => {
                        let ended = tokio::time::timeout(Duration::from_secs(1), relay).await;
                        Err(if let Ok(Ok(Err(cause))) = ended { cause } else { seen }.into())
                    }
                    Err(error) => Err(error),
                };
            }
            Err(error) => {
                static TOLD: std::sync::Once = std::sync::Once::new();
                TOLD.call_once(|| tracing::warn!("a huge row can't be refused early, since TMPDIR is unfit: {error}"));
            }
        }
        Ok((driver(None).await?, meter))
    }

    /// The driver takes the cut for a lost connection.
    pub fn explain(&self, error: DatastoreError) -> DatastoreError {
        if self.is_cut.load(Relaxed) { DatastoreError::RowTooLong } else { error }
    }

    /// Waits until the driver's goodbye has been passed on.
    pub async fn closed(self) {
        futures::future::OptionFuture::from(self.relay).await;
    }
}

/// No other user can enter the folder, which is gone once the driver has connected.
#[cfg(unix)]
fn listen(name: &str) -> io::Result<(tempfile::TempDir, tokio::net::UnixListener)> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().permissions(private).tempdir()?;
    tokio::net::UnixListener::bind(folder.path().join(name)).map(|listener| (folder, listener))
}

async fn relay(
    mut server: Box<dyn Socket>,
    mut driver: impl AsyncRead + AsyncWrite + Unpin,
    mut gauge: impl Gauge,
    is_cut: &AtomicBool,
) -> io::Result<()> {
    let (mut answers, mut requests) = (vec![0; BUFFER_BYTES], vec![0; BUFFER_BYTES / 8]);
    loop {
        let mut room = &mut answers[..];
        tokio::select! {
            count = server.read(&mut room) => {
                let answer = &answers[..count?];
                let cut = gauge.cut(answer);
                is_cut.store(cut.is_some(), Relaxed);
                driver.write_all(&answer[..cut.unwrap_or(answer.len())]).await?;
                if cut.is_some() || answer.is_empty() {
                    return Ok(());
                }
            }
            count = driver.read(&mut requests) => match count? {
                0 => return server.shutdown().await,
                count => match send(&mut server, &requests[..count]).await {
                    Err(fault) if fault.kind() == io::ErrorKind::InvalidData => return Err(fault),
                    // If the server has hung up, its last words are still to be read.
                    _ => {}
                },
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_cut_before_its_length_is_whole_however_the_bytes_arrive() {
        let head = |length: usize| [&b"D"[..], &(length as u32).to_be_bytes()].concat();
        let bytes = [head(4), head(13), vec![0xff; 9], head(5), vec![0xff], head(CUT_AT + 1), vec![0; 9]].concat();
        for size in 1..=bytes.len() {
            let mut gauge = MessageLengths::default();
            let passed = bytes.chunks(size).enumerate().find_map(|(nth, piece)| Some(nth * size + gauge.cut(piece)?));
            assert_eq!(passed, Some(29), "in pieces of {size}");
        }
        assert_eq!(MessageLengths::default().cut(&head(CUT_AT)), None);
    }
}
