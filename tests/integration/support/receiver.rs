//! The far ends of notifications: an HTTP server, and aiosmtpd.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::Value as Json;
use tempfile::TempDir;

use super::{Output, block_on, eventually};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Manner {
    Takes,
    Refuses,
    /// It asks to be left alone for an hour.
    IsBusy,
    Hangs,
}

#[derive(Debug, Clone)]
pub struct Post {
    pub headers: HeaderMap,
    pub body: String,
    pub met: Manner,
}

pub struct Receiver {
    /// Its path is `heron`, which tests look for where it must not be.
    pub url: String,
    state: Arc<Mutex<(Manner, Vec<Post>)>>,
}

impl Receiver {
    pub fn start(manner: Manner) -> Self {
        let state = Arc::new(Mutex::new((manner, Vec::new())));
        let shared = state.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, body: String| {
            let met = {
                let (met, posts) = &mut *shared.lock().unwrap();
                posts.push(Post { headers, body, met: *met });
                *met
            };
            match met {
                Manner::Takes => StatusCode::OK.into_response(),
                Manner::Refuses => (StatusCode::SERVICE_UNAVAILABLE, format!("cannot POST {uri}")).into_response(),
                Manner::IsBusy => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]).into_response(),
                Manner::Hangs => std::future::pending().await,
            }
        };
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/heron", listener.local_addr().unwrap());
        let router = Router::new().route("/heron", axum::routing::post(answer));
        block_on(async { drop(tokio::spawn(axum::serve(listener, router).into_future())) });
        Self { url, state }
    }

    pub fn set(&self, manner: Manner) {
        self.state.lock().unwrap().0 = manner;
    }

    pub fn posts(&self, met: Manner) -> Vec<Post> {
        self.state.lock().unwrap().1.iter().filter(|post| post.met == met).cloned().collect()
    }

    /// Waits for at least `count` posts that met this manner.
    #[track_caller]
    pub fn awaits(&self, count: usize, met: Manner) -> Vec<Post> {
        eventually("a notification", || self.posts(met), |posts| posts.len() >= count)
    }
}

impl Post {
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.body).unwrap()
    }
}

/// Prints its ports, and writes each mail as Python's own parser reads it. With a certificate, it insists on TLS and a login.
const SMTP_SERVER: &str = r#"
import asyncio, email, email.policy, json, os, ssl
from aiosmtpd.smtp import SMTP, AuthResult

class Handler:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone@"):
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        with open("mail.jsonl", "a") as file:
            print(json.dumps({"to": envelope.rcpt_tos, "headers": dict(mail.items()), "text": mail.get_content()}), file=file)
        return "250 OK"

async def main():
    guards, tls = {}, None
    if os.path.exists("cert.pem"):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain("cert.pem", "key.pem")
        check = lambda *given: AuthResult(success=tuple(given[-1]) == (b"app", b"blue/heron@1"), handled=False)
        guards = dict(auth_required=True, authenticator=check)
    upgraded = lambda: SMTP(Handler(), hostname="mail", tls_context=tls, require_starttls=True, **guards)
    # aiosmtpd does not see that a connection had TLS from its start.
    wrapped = lambda: SMTP(Handler(), hostname="mail", auth_require_tls=False, **guards)
    listen = asyncio.get_running_loop().create_server
    servers = [await listen(upgraded, "127.0.0.1", 0), await listen(wrapped, "127.0.0.1", 0, ssl=tls)]
    for server in servers:
        print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.Future()

asyncio.run(main())
"#;

pub struct MailServer {
    pub port: u16,
    /// With a certificate, TLS starts here without STARTTLS.
    pub smtps_port: u16,
    pub folder: TempDir,
    process: Child,
}

impl MailServer {
    /// With TLS, its certificate is `cert.pem` in its folder.
    pub fn start(has_tls: bool) -> Self {
        let folder = TempDir::new().unwrap();
        if has_tls {
            let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=mail \
                           -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
            Output::of(Command::new("openssl").args(request.split_whitespace()).current_dir(&folder)).exits(0);
        }
        let mut python = Command::new("/usr/bin/python3");
        python.args(["-c", SMTP_SERVER]).current_dir(&folder).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = python.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut port =
            || lines.next().expect("aiosmtpd is missing: run this test through tests/run").unwrap().parse().unwrap();
        Self { port: port(), smtps_port: port(), folder, process }
    }

    /// Each as `{to, headers, text}`.
    pub fn mails(&self) -> Vec<Json> {
        let lines = std::fs::read_to_string(self.folder.path().join("mail.jsonl")).unwrap_or_default();
        lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

impl Drop for MailServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
