//! A loopback proxy for unencrypted gRPC that delays, drops and corrupts what the server sends.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub enum Fault {
    #[default]
    None,
    /// Delays each data frame of a reply by this long.
    Delay(Duration),
    /// Keeps connections open, and lets no reply through.
    Stall,
    /// Closes the connection when the server sends a data frame.
    Drop,
    /// Changes the first byte of each downloaded blob or batch. The message stays well-formed.
    Corrupt,
    /// Replaces the first byte string with the second, of the same length, wherever a reply has it.
    Replace(Vec<u8>, Vec<u8>),
}

/// It stops, and closes its connections, on drop.
pub struct Proxy {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    fault: Fault,
    /// How many more times the fault is applied.
    times: usize,
    strikes: usize,
    clients: Vec<TcpStream>,
    is_stopped: bool,
}

impl Proxy {
    /// Starts a faultless proxy for the server at this loopback port.
    pub fn start(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if state.lock().unwrap().is_stopped {
                    break;
                }
                if join(&client, server_port, &state).is_err() {
                    let _ = client.shutdown(Shutdown::Both);
                }
            }
        });
        proxy
    }

    /// The value for `OFFCC_REMOTE`.
    pub fn url(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.port)
    }

    /// Sets the fault from now on, also for open connections.
    pub fn set(&self, fault: Fault) {
        self.set_times(fault, usize::MAX);
    }

    /// Sets a fault that is applied `times` times, and then ends.
    pub fn set_times(&self, fault: Fault, times: usize) {
        let mut state = self.state.lock().unwrap();
        (state.fault, state.times) = (fault, times);
    }

    /// Closes the connections that are open now.
    pub fn cut(&self) {
        for client in &self.state.lock().unwrap().clients {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// How many times a fault has been applied.
    pub fn strikes(&self) -> usize {
        self.state.lock().unwrap().strikes
    }

    /// How many connections have been made.
    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().clients.len()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.lock().unwrap().is_stopped = true;
        self.cut();
        // Wakes the listener.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn join(client: &TcpStream, server_port: u16, state: &Arc<Mutex<State>>) -> io::Result<()> {
    state.lock().unwrap().clients.push(client.try_clone()?);
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Both)
    });
    let (client, state) = (client.try_clone()?, state.clone());
    thread::spawn(move || {
        let _ = pass_replies(&server, &client, &state);
        client.shutdown(Shutdown::Both)
    });
    Ok(())
}

/// Forwards the server's HTTP/2 frames. `Stall` applies to any frame, and the other faults only to
/// data frames.
fn pass_replies(mut from: &TcpStream, mut to: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    const HEADER: usize = 9;
    const DATA: u8 = 0;
    loop {
        let mut frame = vec![0; HEADER];
        from.read_exact(&mut frame)?;
        frame.resize(HEADER + u32::from_be_bytes([0, frame[0], frame[1], frame[2]]) as usize, 0);
        from.read_exact(&mut frame[HEADER..])?;
        let mut state = state.lock().unwrap();
        let strikes = state.times > 0
            && match &state.fault {
                Fault::Stall => true,
                _ if frame[3] != DATA => false,
                Fault::None => false,
                Fault::Delay(_) | Fault::Drop => true,
                Fault::Corrupt => corrupt(&mut frame[HEADER..]).is_some(),
                Fault::Replace(old, new) => replace(&mut frame[HEADER..], old, new),
            };
        state.times -= usize::from(strikes);
        state.strikes += usize::from(strikes);
        let fault = if strikes { state.fault.clone() } else { Fault::None };
        drop(state);
        match fault {
            Fault::Stall => return io::copy(&mut from, &mut io::sink()).map(drop),
            Fault::Drop => return Ok(()),
            Fault::Delay(time) => thread::sleep(time),
            _ => {}
        }
        to.write_all(&frame)?;
    }
}

/// Changes the contents if `data` begins a `ReadResponse` or a `BatchReadBlobsResponse`.
fn corrupt(data: &mut [u8]) -> Option<()> {
    const FIELD_1: u8 = 0x0a;
    const FIELD_2: u8 = 0x12;
    const FIELD_10: u8 = 0x52;
    const HASH_LENGTH: u8 = 64;
    // The offset of the value of the protobuf field at `start`, or `None` if the value is empty.
    let value = |start: usize| {
        let length = data.get(start + 1..).filter(|length| length.first() != Some(&0))?;
        Some(start + 2 + length.iter().position(|byte| byte & 0x80 == 0)?)
    };
    // A message follows a byte of flags and four of length.
    let contents = match *data {
        [0, 0, _, _, _, FIELD_10, ..] => value(5)?,
        [0, 0, _, _, _, FIELD_1, ..] => {
            let entry = value(5)?;
            let [FIELD_1, digest_length, FIELD_1, HASH_LENGTH, ..] = *data.get(entry..)? else {
                return None;
            };
            let next = entry + 2 + usize::from(digest_length);
            value(next).filter(|_| data[next] == FIELD_2)?
        }
        _ => return None,
    };
    *data.get_mut(contents)? ^= 1;
    Some(())
}

fn replace(data: &mut [u8], old: &[u8], new: &[u8]) -> bool {
    let places = data.windows(old.len()).enumerate().filter(|(_, window)| *window == old);
    let places: Vec<_> = places.map(|(place, _)| place).collect();
    places.iter().for_each(|&place| data[place..][..old.len()].copy_from_slice(new));
    !places.is_empty()
}
