//! How many requests each address has made in this minute.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Mutex;

use slowhound_os::clock::MINUTE;
use slowhound_os::sync::locked;

/// Further ones count as one.
const MAX_ADDRESSES: usize = 100_000;

#[derive(Default)]
pub struct Rate(Mutex<(i64, HashMap<Option<IpAddr>, u64>)>);

/// One IPv6 client has a whole /64.
pub fn client_at(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(own) => Ipv6Addr::from_bits(own.to_bits() >> 64 << 64).into(),
        own => own,
    }
}

impl Rate {
    /// The error has the seconds until the next minute.
    pub fn admit(&self, address: IpAddr, max: u64, now: i64) -> Result<(), i64> {
        let address = client_at(address);
        let (minute, counts) = &mut *locked(&self.0);
        if *minute != now / MINUTE {
            (*minute, *counts) = (now / MINUTE, HashMap::new());
        }
        let key = Some(address)
            .filter(|&it| counts.len() < MAX_ADDRESSES || counts.contains_key(&Some(it)));
        let count = counts.entry(key).or_default();
        *count += 1;
        if *count <= max { Ok(()) } else { Err(MINUTE - now % MINUTE) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_client_has_its_own_share_of_each_minute() {
        let rate = Rate::default();
        let admit = |address: &str, now| rate.admit(address.parse().unwrap(), 1, now);
        assert_eq!(
            [admit("10.0.0.1", 60), admit("::ffff:10.0.0.1", 80), admit("10.0.0.2", 80)],
            [Ok(()), Err(40), Ok(())]
        );
        assert_eq!(
            [admit("fd00::1", 90), admit("fd00::2", 90), admit("fd00::2", 120)],
            [Ok(()), Err(30), Ok(())]
        );
    }
}
