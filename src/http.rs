//! What all of frit's HTTP clients share: TLS by rustls, trusting the system's certificates or
//! those in `SSL_CERT_FILE`, and threads for making many requests at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use reqwest::{Client, ClientBuilder};

use crate::sync::STACK_SIZE;

pub(crate) const USER_AGENT: &str = concat!("frit/", env!("CARGO_PKG_VERSION"));

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only cc to build")]
pub(crate) fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Must come before any TLS client is made.
pub(crate) fn choose_tls() {
    // This fails only if the choice has been made already.
    let _ = cryptography().install_default();
}

/// A machine without certificates gets a client too, which can then speak plain HTTP only.
pub(crate) fn client(adjust: impl Fn(ClientBuilder) -> ClientBuilder) -> reqwest::Result<Client> {
    choose_tls();
    let builder = || adjust(Client::builder().user_agent(USER_AGENT));
    builder().build().or_else(|_| builder().tls_certs_only([]).build())
}

/// The innermost cause of an error, which is the one that a person can act on.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}

/// Maps `items` in order on up to `threads` threads. After an error no more work starts.
///
/// The work waits for the network and for locks, so it must not take the threads of rayon's pool.
pub(crate) fn in_parallel<I: Sync, T: Send, E: Send>(
    items: &[I],
    threads: usize,
    work: impl Fn(&I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let next = AtomicUsize::new(0);
    let take_items = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return done };
            let result = work(item);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            done.push((index, result));
        }
    };
    let mut done = thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        let start =
            |_| thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, take_items);
        let others: Vec<_> = (1..threads.min(items.len())).flat_map(start).collect();
        let mut done = take_items();
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
