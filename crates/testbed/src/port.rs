//! Loopback ports that stay free while their server restarts.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use anyhow::{Result, bail};

use crate::directories;

/// Below the range from which the kernel serves outgoing connections, any of which could take an idle port.
const PORTS: Range<u16> = 20_000..30_000;

/// A port that no other testbed takes while this value lives.
pub(crate) struct Port {
    pub(crate) number: u16,
    _reservation: File,
}

impl Port {
    pub(crate) fn reserve() -> Result<Self> {
        let directory = directories::root()?.join("ports");
        fs::create_dir_all(&directory)?;
        // Other checkouts have locks of their own, so each process starts somewhere else.
        let offset = std::process::id() as usize % 100 * 100;
        for number in PORTS.cycle().skip(offset).take(PORTS.len()) {
            let reservation = File::create(directory.join(number.to_string()))?;
            if reservation.try_lock().is_ok() && TcpListener::bind((Ipv4Addr::LOCALHOST, number)).is_ok() {
                return Ok(Self { number, _reservation: reservation });
            }
        }
        bail!("no loopback port is free in {PORTS:?}")
    }

    pub(crate) fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.number)
    }
}
