//! One health check over the network.

use std::error::Error;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use async_trait::async_trait;
use once_cell::sync::OnceCell;

use super::model::health::Answer;

/// Neither call needs a deadline of its own.
#[async_trait]
pub trait Prober: Send + Sync {
    /// Asks for `/healthz`.
    async fn ask_proxy(&self, address: SocketAddr) -> Answer;
    /// Only connects. Success is [`Answer::KubeletOnly`].
    async fn ask_kubelet(&self, address: SocketAddr) -> Answer;
    /// Whether the address is this host's own.
    fn is_local(&self, address: SocketAddr) -> bool;
}

#[derive(Default)]
pub struct NetworkProber(OnceCell<reqwest::Client>);

#[async_trait]
impl Prober for NetworkProber {
    async fn ask_proxy(&self, address: SocketAddr) -> Answer {
        // A new connection each time, as a new client of the Service would make.
        let client = self.0.get_or_try_init(|| {
            let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([]);
            builder.redirect(reqwest::redirect::Policy::none()).build()
        });
        let Ok(client) = client else { return Answer::Silent };
        match client.get(format!("http://{address}/healthz")).send().await {
            Ok(reply) if reply.status().is_success() => Answer::Healthy,
            Ok(_) => Answer::Unhealthy,
            Err(error) if error.is_connect() => failure_to_connect(&error),
            Err(_) => Answer::Refused,
        }
    }

    async fn ask_kubelet(&self, address: SocketAddr) -> Answer {
        tokio::net::TcpStream::connect(address).await.map_or_else(|e| failure_to_connect(&e), |_| Answer::KubeletOnly)
    }

    fn is_local(&self, address: SocketAddr) -> bool {
        // Connecting a UDP socket sends nothing, and shows the source address that the kernel would use.
        let any = if address.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
        let source = UdpSocket::bind((any, 0)).and_then(|socket| socket.connect(address).and(socket.local_addr()));
        source.is_ok_and(|source| source.ip() == address.ip())
    }
}

/// A refusal comes from the node itself. Any other error, such as no route to it, does not.
fn failure_to_connect(error: &(dyn Error + 'static)) -> Answer {
    let mut causes = std::iter::successors(Some(error), |&cause| cause.source());
    let is_refusal = |error: &io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    match causes.any(|cause| cause.downcast_ref().is_some_and(is_refusal)) {
        true => Answer::Refused,
        false => Answer::Silent,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_source_address_is_local() {
        let is_local = |address: &str| NetworkProber::default().is_local(address.parse().unwrap());
        assert!(is_local("127.0.0.1:10256"));
        assert!(!is_local("127.0.0.2:10256"));
    }
}
