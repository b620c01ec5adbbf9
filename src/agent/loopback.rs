//! A guest's only network.

use std::ffi::c_ulong;
use std::io;
use std::net::{Ipv6Addr, UdpSocket};
use std::os::fd::AsRawFd;

use crate::sys::{self, checked};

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

/// It gets a second address of each family. With only the usual ones, the C library takes a family
/// for absent, and netperf cannot resolve even 127.0.0.1.
pub fn raise() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    let address = [&sys::AF_INET.to_ne_bytes()[..], &[0, 0, 127, 0, 0, 2]].concat();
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
