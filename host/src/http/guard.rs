//! Decides which addresses a call may connect to. It sends nothing.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::error::CallError;

/// Instance metadata and credential services that are not link-local.
const METADATA: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)), // Alibaba Cloud
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),   // Azure
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),     // Oracle Cloud
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)), // Google Cloud
];
const LOOPBACK: &str = "a loopback address (see --allow-loopback-calls)";
const METADATA_SERVICE: &str = "a cloud's metadata address";

#[derive(Clone, Copy)]
pub(super) struct Guard {
    pub allow_loopback: bool,
}

impl Guard {
    /// Those of a name's addresses that may be called, if there are any.
    pub fn screen(self, resolved: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, CallError> {
        let allowed = Vec::from_iter(resolved.iter().copied().filter(|address| self.check(address.ip()).is_ok()));
        if allowed.is_empty() {
            // None passed, so the first one's refusal stands for all.
            self.check(resolved.first().ok_or(CallError::NameWithoutAddress)?.ip())?;
        }
        Ok(allowed)
    }

    /// A Pod that shares its node's address would open the kubelet and every other port of the node.
    pub fn check_pod(self, ip: IpAddr, host_network: bool, host_ip: Option<IpAddr>) -> Result<(), CallError> {
        let ip = ip.to_canonical();
        if host_network || (host_ip.map(|ip| ip.to_canonical()) == Some(ip) && !ip.is_loopback()) {
            return Err(CallError::NodeNetwork);
        }
        self.check(ip)
    }

    fn check(self, ip: IpAddr) -> Result<(), CallError> {
        match objection(ip) {
            Some(_) if self.allow_loopback && ip.to_canonical().is_loopback() => Ok(()),
            Some(objection) => Err(CallError::ForbiddenAddress { ip, objection }),
            None => Ok(()),
        }
    }
}

fn objection(ip: IpAddr) -> Option<&'static str> {
    match ip {
        _ if ip.is_loopback() => Some(LOOPBACK),
        _ if ip.is_multicast() => Some("a multicast address"),
        _ if METADATA.contains(&ip) => Some(METADATA_SERVICE),
        IpAddr::V4(ip) if ip.is_link_local() => Some("a link-local address"),
        IpAddr::V4(ip) if ip.octets()[0] == 0 || ip.is_broadcast() => Some("no single host's address"),
        IpAddr::V4(_) => None,
        IpAddr::V6(ip) if ip.is_unicast_link_local() => Some("a link-local address"),
        // AWS, Oracle Cloud and Akamai each keep a prefix for such services.
        IpAddr::V6(ip) if matches!(ip.segments(), [0xfd00, 0xec2 | 0xc1 | 0xa9fe, ..]) => Some(METADATA_SERVICE),
        IpAddr::V6(ip) => embedded(ip).and_then(|inner| objection(inner.into())),
    }
}

/// The IPv4 address that a kernel, a translator or a tunnel would deliver to.
fn embedded(ip: Ipv6Addr) -> Option<Ipv4Addr> {
    let join = |high: u16, low: u16| Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match ip.segments() {
        // Compatible (which includes `::`), mapped and translated.
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low] | [0, 0, 0, 0, 0xffff, 0, high, low] => join(high, low),
        // NAT64, under its well-known and its local prefix.
        [0x64, 0xff9b, 0 | 1, .., high, low] => join(high, low),
        // 6to4, Teredo and ISATAP.
        [0x2002, high, low, ..] => join(high, low),
        [0x2001, 0, .., high, low] => join(!high, !low),
        [.., 0 | 0x200, 0x5efe, high, low] => join(high, low),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STRICT: Guard = Guard { allow_loopback: false };
    const LAPTOP: Guard = Guard { allow_loopback: true };

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn special_addresses_are_refused_in_every_form_with_or_without_loopback() {
        let refused = [
            ("link-local", "169.254.169.254 169.254.0.1 fe80::1 febf::1 ::ffff:169.254.169.254 ::169.254.169.254"),
            ("link-local", "::ffff:0:a9fe:a9fe 64:ff9b::a9fe:a9fe 64:ff9b:1::a9fe:a9fe 2002:a9fe:a9fe::1"),
            ("link-local", "2001:0:102:304::5601:5601 2001:db8::5efe:a9fe:a9fe"),
            ("metadata", "100.100.100.200 168.63.129.16 192.0.0.192 ::ffff:100.100.100.200"),
            ("metadata", "fd00:ec2::254 fd00:ec2::23 fd20:ce::254 fd00:c1::a9fe:a9fe fd00:a9fe:a9fe::1"),
            ("no single host", "0.0.0.0 0.1.2.3 255.255.255.255 :: ::ffff:0.0.0.0"),
            ("multicast", "224.0.0.1 239.255.255.250 ff02::1 ::ffff:224.0.0.1"),
            ("loopback", "64:ff9b::7f00:1 2002:7f00:1:: ::127.0.0.1"),
        ];
        for (cause, addresses) in refused {
            for (address, guard) in addresses.split(' ').flat_map(|address| [(address, STRICT), (address, LAPTOP)]) {
                let refusal = guard.check(ip(address)).expect_err(address).to_string();
                assert!(refusal.contains(cause), "{refusal}");
            }
        }
    }

    #[test]
    fn loopback_needs_its_flag() {
        for address in ["127.0.0.1", "127.255.0.9", "::1", "::ffff:127.0.0.1"] {
            assert!(STRICT.check(ip(address)).unwrap_err().to_string().contains("--allow-loopback-calls"));
            assert_eq!(LAPTOP.check(ip(address)), Ok(()));
        }
    }

    #[test]
    fn cluster_and_public_addresses_are_allowed() {
        let addresses = "10.244.1.7 172.16.0.1 192.168.1.1 100.64.0.5 240.0.0.9 203.0.113.5 \
                         fd00:10:244::7 2001:db8::1 ::ffff:10.0.0.1 64:ff9b::cb00:7105";
        for address in addresses.split(' ') {
            assert_eq!(STRICT.check(ip(address)), Ok(()));
        }
    }

    #[test]
    fn only_the_allowed_addresses_of_a_name_are_kept() {
        let [bad, good] = ["169.254.169.254", "10.0.0.1"].map(|address| SocketAddr::new(ip(address), 80));
        assert_eq!(STRICT.screen(vec![bad, good]), Ok(vec![good]));
        assert_eq!(
            STRICT.screen(vec![bad]).unwrap_err().to_string(),
            "refused: 169.254.169.254 is a link-local address"
        );
        assert_eq!(STRICT.screen(vec![]).unwrap_err().to_string(), "the name has no address");
    }

    #[test]
    fn a_pod_on_the_network_of_its_node_is_refused() {
        let (pod, node) = (ip("10.244.1.7"), ip("10.0.0.3"));
        assert_eq!(STRICT.check_pod(pod, false, Some(node)), Ok(()));
        assert!(STRICT.check_pod(pod, true, None).is_err());
        assert!(STRICT.check_pod(node, false, Some(node)).is_err());
        assert!(STRICT.check_pod(ip("::ffff:10.0.0.3"), false, Some(node)).is_err());
        assert!(STRICT.check_pod(ip("169.254.169.254"), false, Some(node)).is_err());
        assert!(LAPTOP.check_pod(ip("127.0.0.1"), true, None).is_err());
    }
}
