//! A port that passes connections on to a test server, and can be cut.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::block_on;

pub struct Relay {
    is_cut: watch::Sender<bool>,
    is_silent: watch::Sender<bool>,
    connections: Arc<AtomicUsize>,
}

/// How long a forge stays away. `TEST_OUTAGE_SECONDS=60` gives a realistic outage.
pub fn outage() -> Duration {
    Duration::from_secs(std::env::var("TEST_OUTAGE_SECONDS").map_or(3, |seconds| seconds.parse().unwrap()))
}

impl Relay {
    /// Leads to the server of `url`, and gives the same URL by way of the relay.
    pub fn to(url: &str) -> (Self, String) {
        let server = format!("127.0.0.1:{}", url::Url::parse(url).unwrap().port().unwrap());
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (is_cut, cut) = watch::channel(false);
        let (is_silent, silent) = watch::channel(false);
        let relay = Self { is_cut, is_silent, connections: Arc::default() };
        let (url, connections) =
            (url.replace(&server, &listener.local_addr().unwrap().to_string()), relay.connections.clone());
        let accept = async move {
            while let Ok((mut client, _)) = listener.accept().await {
                connections.fetch_add(1, Ordering::SeqCst);
                let (mut cut, mut server) = (cut.clone(), TcpStream::connect(&server).await.unwrap());
                let mut silent = silent.clone();
                tokio::spawn(async move {
                    let _ = (client.set_nodelay(true), server.set_nodelay(true));
                    let mut copying = std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server));
                    let passing = async {
                        while silent.wait_for(|is_silent| !*is_silent).await.is_ok() {
                            tokio::select! {
                                _ = &mut copying => return,
                                _ = silent.changed() => {}
                            }
                        }
                    };
                    tokio::select! {
                        biased;
                        _ = cut.wait_for(|is_cut| *is_cut) => {}
                        () = passing => {}
                    }
                });
            }
        };
        block_on(async { drop(tokio::spawn(accept)) });
        (relay, url)
    }

    /// While it is cut, every connection is closed, the open ones too.
    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }

    /// While it is silent, connections are made and stay open, but nothing gets through until afterwards.
    pub fn set_silent(&self, is_silent: bool) {
        self.is_silent.send_replace(is_silent);
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}
