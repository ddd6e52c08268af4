//! `frit serve`.

use std::path::PathBuf;
use std::time::Duration;

use super::{Result, output, session};
use crate::model::event::{Event, Events};
use crate::model::size::ByteSize;
use crate::serve::{self, Config, Tokens};

#[derive(clap::Args)]
#[command(after_help = "With no token at all, a server on loopback takes writes from anyone, \
                        and any other is read-only. No upload may be larger than 20 MiB; \
                        frit cuts larger files into parts.")]
pub(super) struct Args {
    /// The folder that holds the cache
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8484")]
    listen: String,
    /// A file of tokens; with one, reading needs a token [env: FRIT_READ_TOKENS]
    #[arg(long, value_name = "FILE")]
    read_tokens: Option<PathBuf>,
    /// A file of tokens that allow writing and reading [env: FRIT_WRITE_TOKENS]
    #[arg(long, value_name = "FILE")]
    write_tokens: Option<PathBuf>,
    /// Serve HTTPS with this certificate chain, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Evict the least recently used records to stay within this size, such as 200GiB
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,
    /// Close a connection whose client has sent or read nothing for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = idle_timeout)]
    idle_timeout: Duration,
}

fn idle_timeout(text: &str) -> std::result::Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok();
    time.filter(|time| (1..=3600).contains(&time.as_secs())).ok_or("write a time from 1s to 1h")
}

pub(super) fn run(args: &Args) -> Result {
    let config = Config {
        folder: args.folder.clone(),
        listen: args.listen.clone(),
        tokens: Tokens::load(args.read_tokens.as_deref(), args.write_tokens.as_deref())?,
        tls: args.tls_cert.clone().zip(args.tls_key.clone()),
        max_size: args.max_size.map(|size| size.0),
        idle_timeout: args.idle_timeout,
    };
    let events = Events::new(|event| {
        if let Event::Warning(text) = event {
            output::tell(&format!("warning: {text}\n"));
        }
    });
    let ready = |url: &str, rules: &str| {
        output::tell(&format!("serving {} at {url}; {rules}\n", args.folder.display()));
        // A script that asked for port 0 reads this. If nobody does, the server is no worse for it.
        let _ = output::print(&format!("{url}\n"));
    };
    Ok(serve::run(config, &session::settings()?, &events, ready)?)
}
