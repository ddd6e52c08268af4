//! A connection to one of the test's own servers, which the test can cut.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, OnceLock};

pub struct Cable {
    pub url: String,
    /// `None` while it is cut.
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
    swallowed: Arc<OnceLock<&'static str>>,
}

impl Cable {
    pub fn to(url: &str) -> Self {
        let server = url.split('/').nth(2).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let connections = Arc::new(Mutex::new(Some(Vec::new())));
        let swallowed = Arc::new(OnceLock::new());
        let (shared, start) = (connections.clone(), swallowed.clone());
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut open = shared.lock().unwrap();
                let (Some(open), Ok(far)) = (open.as_mut(), TcpStream::connect(&server)) else {
                    continue;
                };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let start = start.clone();
                    std::thread::spawn(move || {
                        let _ = relay(&mut from, &mut to, &start);
                        let _ = to.shutdown(Shutdown::Both);
                    });
                }
                open.extend([near, far]);
            }
        });
        Self { url, connections, swallowed }
    }

    /// From now on, a request that starts so gets no further, and no answer.
    pub fn swallow(&self, start: &'static str) {
        self.swallowed.set(start).unwrap();
    }

    pub fn cut(&self) {
        for connection in self.connections.lock().unwrap().take().into_iter().flatten() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    pub fn mend(&self) {
        self.connections.lock().unwrap().get_or_insert_default();
    }
}

fn relay(from: &mut TcpStream, to: &mut TcpStream, swallowed: &OnceLock<&str>) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        if swallowed.get().is_some_and(|start| buffer[..count].starts_with(start.as_bytes())) {
            return io::copy(from, &mut io::sink()).map(drop);
        }
        to.write_all(&buffer[..count])?;
    }
    Ok(())
}
