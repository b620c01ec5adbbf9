//! Where the pages and the API are served.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use slowhound_model::text::units::Parsed;

#[derive(Clone, Copy, PartialEq)]
pub enum Listen {
    Usual,
    At(SocketAddr),
    Nowhere,
}

impl Listen {
    pub const USUAL: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8080);

    pub fn parse(text: &str) -> Parsed<Self> {
        match &*text.trim().replacen("localhost:", "127.0.0.1:", 1) {
            "none" => Ok(Self::Nowhere),
            text => text
                .parse()
                .map(Self::At)
                .map_err(|_| "an address and a port, such as 127.0.0.1:8080, or none"),
        }
    }
}
