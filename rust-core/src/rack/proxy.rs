//! Which proxy the environment puts in front of the rack.

use hyper_util::client::proxy::matcher::Matcher;

/// The proxy's address, without its user and password. reqwest asks the same matcher.
pub fn in_use_for(host: &str) -> Option<String> {
    chosen(&Matcher::from_system(), host)
}

fn chosen(matcher: &Matcher, host: &str) -> Option<String> {
    let proxy = matcher.intercept(&host.parse().ok()?)?;
    let uri = proxy.uri();
    let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{}://{}{port}", uri.scheme_str()?, uri.host()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_left_out() {
        for proxy in ["http://me:secret@proxy:3128", "me:secret@proxy:3128", "http://me:se@cret@proxy:3128/"] {
            let matcher = Matcher::builder().all(proxy).build();
            assert_eq!(chosen(&matcher, "https://silo.example").as_deref(), Some("http://proxy:3128"), "{proxy}");
        }
    }

    #[test]
    fn no_proxy_takes_the_documented_forms() {
        let is_direct = |no: &str, host| chosen(&Matcher::builder().all("proxy:1").no(no).build(), host).is_none();
        let (name, v4, v6) = ("https://silo.sys.example.com", "https://192.0.2.7", "https://[2001:db8::7]");
        for no in ["silo.sys.example.com", "example.com", ".example.com", "other, EXAMPLE.com", "*"] {
            assert!(is_direct(no, name), "{no}");
        }
        for no in ["*.example.com", "silo.sys.example.com:443", name, "other example.com", "ample.com", "0.0.0.0/0"] {
            assert!(!is_direct(no, name), "{no}");
        }
        assert!(is_direct("192.0.2.7", v4) && is_direct("192.0.2.0/24", v4) && is_direct("2001:db8::/32", v6));
        assert!(!is_direct("*", v4));
    }
}
