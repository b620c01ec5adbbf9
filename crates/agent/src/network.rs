//! Raises loopback, and on hardware the card through which the host comes.

use std::ffi::c_ulong;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};
use std::os::fd::AsRawFd;

use crate::files::{matching, name_of, text_of};
use crate::sys::{self, checked};
use crate::wire::Network;

/// `struct ifreq`.
#[repr(C, align(8))]
struct Request {
    name: [u8; 16],
    value: [u8; 24],
}

/// `struct in6_ifreq`.
#[repr(C)]
struct Request6 {
    address: [u8; 16],
    prefix_length: u32,
    interface: i32,
}

/// `struct rtentry`.
#[repr(C, align(8))]
struct Route {
    padding: [u8; 8],
    /// The destination, the gateway and the mask.
    addresses: [[u8; 16]; 3],
    flags: u16,
    rest: [u8; 62],
}

/// As a `struct sockaddr_in`.
fn socket_address(text: &str) -> io::Result<[u8; 16]> {
    let mut bytes = [0; 16];
    bytes[..2].copy_from_slice(&sys::AF_INET.to_ne_bytes());
    bytes[4..8].copy_from_slice(&text.parse::<Ipv4Addr>().map_err(io::Error::other)?.octets());
    Ok(bytes)
}

/// By its address, or else by its place: a bridge or a bond may have given it another address.
pub fn card_of(network: &Network) -> Option<String> {
    let cards = matching("/sys/class/net/*");
    let by_place = || {
        cards
            .iter()
            .find(|it| it.join("device").canonicalize().is_ok_and(|own| own == *network.device))
    };
    cards
        .iter()
        .find(|it| text_of(it.join("address")) == network.mac)
        .or_else(by_place)
        .map(|it| name_of(it))
}

pub fn raise_card(card: &str, network: &Network) -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    let set = |command: c_ulong, value: &[u8]| tell(&socket, command, &request(card, value));
    if text_of(format!("/sys/class/net/{card}/address")) != network.mac {
        let octets =
            network.mac.split(':').take(6).filter_map(|it| u8::from_str_radix(it, 16).ok());
        set(
            sys::SIOCSIFHWADDR,
            &sys::ARPHRD_ETHER.to_ne_bytes().into_iter().chain(octets).collect::<Vec<u8>>(),
        )?;
    }
    set(sys::SIOCSIFMTU, &(network.mtu as i32).to_ne_bytes())?;
    set(sys::SIOCSIFADDR, &socket_address(&network.address)?)?;
    set(sys::SIOCSIFNETMASK, &socket_address(&network.netmask)?)?;
    set(sys::SIOCSIFFLAGS, &(sys::IFF_UP | sys::IFF_MULTICAST).to_ne_bytes())?;
    let Some(gateway) = &network.gateway else { return Ok(()) };
    let addresses =
        [socket_address("0.0.0.0")?, socket_address(gateway)?, socket_address("0.0.0.0")?];
    let route =
        Route { padding: [0; 8], addresses, flags: sys::RTF_UP | sys::RTF_GATEWAY, rest: [0; 62] };
    tell(&socket, sys::SIOCADDRT, &route)
}

/// It gets a second address of each family. With only the usual ones, the C library takes a family
/// for absent, and netperf cannot resolve even 127.0.0.1.
pub fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    let address = socket_address("127.0.0.2")?;
    tell(&socket, sys::SIOCSIFFLAGS, &request("lo", &sys::IFF_UP.to_ne_bytes()))?;
    tell(&socket, sys::SIOCSIFADDR, &request("lo:1", &address))?;
    let address = Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1).octets();
    let request = Request6 { address, prefix_length: 128, interface: 1 };
    tell(&UdpSocket::bind("[::]:0")?, sys::SIOCSIFADDR, &request)
}

fn request(name: &str, value: &[u8]) -> Request {
    let mut request = Request { name: [0; 16], value: [0; 24] };
    request.name[..name.len()].copy_from_slice(name.as_bytes());
    request.value[..value.len()].copy_from_slice(value);
    request
}

fn tell<T>(socket: &UdpSocket, command: c_ulong, request: &T) -> io::Result<()> {
    // SAFETY: each caller passes the structure that its socket takes for the command.
    checked(unsafe { sys::ioctl(socket.as_raw_fd(), command, request) }).map(drop)
}
