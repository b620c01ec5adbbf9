//! Connections, and their limits.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use slowhound_model::error::{Context, Result};
use slowhound_service::lab::Listen;
use socket2::SockRef;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tower_service::Service;
use tracing::warn;

use super::limiter::Limiter;

/// Well below the usual limit of open files, which builds and guests need too.
const MAX_CONNECTIONS: usize = 256;
pub const MAX_HEAD_BYTES: usize = 32 << 10;

/// For a request's head, and so also for an idle connection.
const HEAD_DEADLINE: Duration = Duration::from_secs(10);

/// For a client that takes nothing of what it is sent.
const STALL_DEADLINE: Duration = Duration::from_secs(30);

/// It ends one whose client reads only a trickle.
const LONGEST_CONNECTION: Duration = Duration::from_secs(40 * 60);

#[derive(Clone, Copy)]
pub struct Peer {
    pub remote: SocketAddr,
    pub local: SocketAddr,
}

pub async fn bind(listen: Listen) -> Result<Option<TcpListener>> {
    let address = match listen {
        Listen::Nowhere => return Ok(None),
        Listen::At(address) => address,
        Listen::Usual => match TcpListener::bind(Listen::USUAL).await {
            Ok(listener) => return Ok(Some(listener)),
            Err(cause) => {
                warn!("taking any free port, since {} cannot be had: {cause}", Listen::USUAL);
                SocketAddr::new(Listen::USUAL.ip(), 0)
            }
        },
    };
    TcpListener::bind(address).await.map(Some).or_lab(format_args!("cannot listen on {address}"))
}

pub async fn accept(listener: TcpListener, routes: Router, is_proxied: bool) -> Infallible {
    let room = Limiter::new(MAX_CONNECTIONS, MAX_CONNECTIONS / 8);
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Ok(local) = stream.local_addr() else { continue };
        let Some(place) = room.take((!is_proxied).then(|| peer.ip())) else { continue };
        let (routes, _) = (routes.clone(), stream.set_nodelay(true));
        let _ = SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_DEADLINE));
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(Peer { remote: peer, local });
            routes.clone().call(request)
        });
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new())
                .header_read_timeout(HEAD_DEADLINE)
                .max_buf_size(MAX_HEAD_BYTES);
            let serving = http.serve_connection(TokioIo::new(stream), service);
            let _ = timeout(LONGEST_CONNECTION, serving).await;
            drop(place);
        });
    }
}
