//! Who is at the other end of a connection.
//!
//! A browser sends its cookie to every port of a host, and so to the servers of that host's other
//! users. So a session holds only for the client that began it.

use std::net::{IpAddr, SocketAddr};

use axum::http::request::Parts;

use super::listener::Peer;

/// Its address and, if it runs on this host, its user. Behind a proxy, all visitors are one client.
pub async fn client_of(parts: &Parts, is_proxied: bool) -> String {
    let is_forwarded = is_proxied && parts.headers.contains_key("x-forwarded-for");
    let Some(peer) = parts.extensions.get::<Peer>().filter(|_| !is_forwarded) else {
        return "proxy".to_owned();
    };
    let address = peer.remote.ip().to_canonical();
    for table in ["/proc/self/net/tcp", "/proc/self/net/tcp6"] {
        let sockets = tokio::fs::read_to_string(table).await.unwrap_or_default();
        if let Some(user) = user_in(&sockets, peer) {
            return format!("user {user} at {address}");
        }
    }
    address.to_string()
}

/// The owner of the peer's own socket. One that has been closed has no inode, and passes for root's.
fn user_in(sockets: &str, peer: &Peer) -> Option<u32> {
    let is_at = |field: &str, end: SocketAddr| {
        endpoint_in(field) == Some((end.ip().to_canonical(), end.port()))
    };
    sockets.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, remote, _, _, _, _, user, _, inode, ..]
            if inode != "0" && is_at(local, peer.remote) && is_at(remote, peer.local) =>
        {
            user.parse().ok()
        }
        _ => None,
    })
}

/// The kernel prints an address as 32-bit words in the host's byte order.
fn endpoint_in(field: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = field.split_once(':')?;
    let words = hex::decode(words).ok()?;
    let words = words.as_chunks::<4>().0.iter();
    let bytes: Vec<u8> = words.flat_map(|it| u32::from_be_bytes(*it).to_ne_bytes()).collect();
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_socket_has_a_user_only_while_it_is_open() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let stream = TcpStream::connect(local).unwrap();
        let (_accepted, remote) = listener.accept().unwrap();
        let user =
            || user_in(&fs::read_to_string("/proc/self/net/tcp").unwrap(), &Peer { remote, local });
        assert_eq!(user(), Some(rustix::process::getuid().as_raw()));
        drop(stream);
        assert_eq!(user(), None);
    }

    #[test]
    fn the_user_is_that_of_the_clients_end() {
        let sockets = "\
0: 0000000000000000FFFF00000100007F:1F90 0000000000000000FFFF00000100007F:9C40 01 0:0 0:0 0 990 0 71
1: 0000000000000000FFFF00000100007F:9C40 0000000000000000FFFF00000100007F:1F90 01 0:0 0:0 0 1001 0 72";
        let [remote, local] = ["127.0.0.1:40000", "127.0.0.1:8080"].map(|it| it.parse().unwrap());
        assert_eq!(user_in(sockets, &Peer { remote, local }), Some(1001));
    }
}
