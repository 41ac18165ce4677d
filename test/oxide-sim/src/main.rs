use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Parser;
use dropshot::ConfigTls;
use oxide_sim::{Options, Rack};

/// Serves a simulated Oxide rack, and prints its URLs as one line of JSON.
#[derive(Parser)]
struct Flags {
    /// Where to serve the Oxide API
    #[arg(long, default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Where to serve the control API, which has neither TLS nor authentication
    #[arg(long, default_value = "127.0.0.1:0")]
    control_listen: SocketAddr,
    /// PEM certificate chain for the Oxide API
    #[arg(long, requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// PEM private key for --tls-cert
    #[arg(long, requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Exit when standard input closes, so as not to outlive the parent
    #[arg(long)]
    exit_on_stdin_close: bool,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let flags = Flags::parse();
    let tls = flags.tls_cert.zip(flags.tls_key);
    let options = Options {
        listen: flags.listen,
        control_listen: flags.control_listen,
        tls: tls.map(|(cert_file, key_file)| ConfigTls::AsFile { cert_file, key_file }),
    };
    let server = oxide_sim::start(Rack::new(), options)?;
    println!("{}", serde_json::json!({ "url": server.url(), "control_url": server.control_url() }));

    // There is nothing to save, so SIGTERM keeps its default action.
    if !flags.exit_on_stdin_close {
        std::future::pending::<()>().await;
    }
    tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await??;
    Ok(())
}
