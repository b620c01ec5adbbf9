//! The card and the settings through which this SSH connection came.

use std::ffi::{CStr, c_char, c_uint};
use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use crate::files::{matching, text_of};
use crate::sys::{self, checked};
use crate::wire::Network;

/// The start of `struct ifaddrs`.
#[repr(C)]
struct Entry {
    next: *const Entry,
    name: *const c_char,
    flags: c_uint,
    address: *const Address,
    netmask: *const Address,
}

/// The start of `struct sockaddr_in`.
#[repr(C)]
struct Address {
    family: u16,
    port: u16,
    octets: [u8; 4],
}

/// With its netmask.
fn interface_with(address: Ipv4Addr) -> io::Result<(String, Ipv4Addr)> {
    let mut next: *const Entry = std::ptr::null();
    // SAFETY: the list is as getifaddrs(3) describes it, and is never freed.
    unsafe {
        checked(sys::getifaddrs((&raw mut next).cast()))?;
        while let Some(entry) = next.as_ref() {
            if let (Some(own), Some(mask)) = (entry.address.as_ref(), entry.netmask.as_ref())
                && (own.family, own.octets) == (sys::AF_INET, address.octets())
            {
                let label = CStr::from_ptr(entry.name).to_string_lossy();
                return Ok((
                    label.split(':').next().unwrap_or_default().to_owned(),
                    mask.octets.into(),
                ));
            }
            next = entry.next;
        }
    }
    Err(io::Error::other(format!("no interface has the address {address}")))
}

/// Under a bridge or a bond, the first that has a link.
fn card_under(interface: PathBuf) -> Option<PathBuf> {
    let kind = text_of(interface.join("uevent"));
    if kind.contains("DEVTYPE=vlan")
        || kind.contains("DEVTYPE=wlan")
        || text_of(interface.join("carrier")) != "1"
    {
        return None;
    }
    let lower =
        || matching(&format!("{}/lower_*", interface.display())).into_iter().find_map(card_under);
    interface.join("device").canonicalize().ok().or_else(lower)
}

/// That of the most specific route to the peer in `/proc/net/route`.
fn gateway_in(routes: &str, interface: &str, peer: Ipv4Addr) -> Option<Ipv4Addr> {
    let route = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let [to, gateway, mask] =
            [1, 2, 7].map(|place| u32::from_str_radix(fields.get(place)?, 16).ok());
        let fits = fields[0] == interface && u32::from_ne_bytes(peer.octets()) & mask? == to?;
        fits.then_some((std::cmp::Reverse(mask?.count_ones()), gateway?))
    };
    let (_, gateway) = routes.lines().skip(1).filter_map(route).min_by_key(|it| it.0)?;
    (gateway != 0).then(|| gateway.to_ne_bytes().into())
}

pub fn of(connection: &str) -> io::Result<Network> {
    let [peer, _, address, port] = connection.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::Error::other("its SSH server does not set SSH_CONNECTION"));
    };
    let read = |text: &str| {
        let own = text.trim_start_matches("::ffff:").parse::<Ipv4Addr>();
        own.map_err(|_| {
            io::Error::other(format!(
                "it is reached at {address}; name an IPv4 address as its `host`"
            ))
        })
    };
    let (peer, address) = (read(peer)?, read(address)?);
    let (name, netmask) = interface_with(address)?;
    let interface = PathBuf::from("/sys/class/net").join(&name);
    let card = card_under(interface.clone()).ok_or_else(|| {
        io::Error::other(format!(
            "it is reached through {name}, and a kernel under test gets only untagged Ethernet"
        ))
    })?;
    Ok(Network {
        device: card.display().to_string(),
        mac: text_of(interface.join("address")),
        mtu: text_of(interface.join("mtu")).parse().unwrap_or(1500),
        address: address.to_string(),
        netmask: netmask.to_string(),
        gateway: gateway_in(&text_of("/proc/net/route"), &name, peer).map(|it| it.to_string()),
        port: port.parse().map_err(io::Error::other)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_route_of_the_interface_gives_the_gateway() {
        let routes = "Iface Destination Gateway Flags RefCnt Use Metric Mask\n\
                      eth1 00000000 0109000A 3 0 0 0 00000000\n\
                      eth0 00000000 0100000A 3 0 0 0 00000000\n\
                      eth0 0000000A 00000000 1 0 0 0 00FFFFFF\n\
                      eth0 0000A8C0 0200000A 3 0 0 0 0000FFFF";
        let gateway =
            |peer: &str| gateway_in(routes, "eth0", peer.parse().unwrap()).map(|it| it.octets());
        assert_eq!(
            ["10.0.0.7", "192.168.3.4", "192.0.2.1"].map(gateway),
            [None, Some([10, 0, 0, 2]), Some([10, 0, 0, 1])]
        );
    }
}
