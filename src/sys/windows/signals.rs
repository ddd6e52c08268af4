//! Ctrl-C and Ctrl-Break, and the closing of the console, by which the user asks frit to stop.

use std::io;

use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

pub(crate) struct Stops(CtrlC, CtrlBreak, CtrlClose);

impl Stops {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?, ctrl_close()?))
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! { _ = self.0.recv() => (), _ = self.1.recv() => (), _ = self.2.recv() => () }
    }
}
