//! Paths through readiness, System V IPC, and sockets on the loopback device.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixDatagram, UnixStream};

use super::operation::{Operation, Removal, address_of, call, open_by, repeating};
use crate::sys::{self, number};

const DESCRIPTORS: usize = 16;
const EPOLL_CTL_ADD: usize = 1;
const EPOLL_CTL_DEL: usize = 2;
const SOL_SOCKET: usize = 1;
const SO_LINGER: usize = 13;
const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

fn fd(file: &impl AsRawFd) -> usize {
    file.as_raw_fd() as usize
}

fn watch(epoll: &File, operation: usize, file: &File) -> io::Result<usize> {
    let mut readable = [1_u32, 0, 0, 0];
    // SAFETY: that is an `epoll_event`.
    unsafe { call(number::EPOLL_CTL, [fd(epoll), operation, fd(file), address_of(&mut readable)]) }
}

fn over_tcp(bytes: usize) -> io::Result<Operation> {
    let listener = TcpListener::bind(ANY_PORT)?;
    let (mut near, mut far) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0);
    [&near, &far].iter().try_for_each(|it| it.set_nodelay(true))?;
    let mut message = vec![0; bytes];
    Ok(repeating(move || {
        near.write_all(&message).and_then(|()| far.read_exact(&mut message))?;
        far.write_all(&[0]).and_then(|()| near.read_exact(&mut [0]))
    }))
}

pub fn prepare(test: &str) -> io::Result<Operation> {
    let counters = || (0..DESCRIPTORS).map(|_| sys::new_eventfd()).collect::<io::Result<Vec<_>>>();
    let (mut buffer, mut message) = ([0_u64; 256], [0_u8; 64]);
    // SAFETY: each call gets structures of the layouts that it expects, or the larger buffer.
    Ok(unsafe {
        match test {
            "epoll_wait" => {
                let (epoll, counters) = (open_by(number::EPOLL_CREATE1, [])?, counters()?);
                counters.iter().try_for_each(|it| watch(&epoll, EPOLL_CTL_ADD, it).map(drop))?;
                repeating(move || {
                    (&counters[0]).write_all(&1_u64.to_ne_bytes())?;
                    call(number::EPOLL_PWAIT, [fd(&epoll), address_of(&mut buffer), DESCRIPTORS])?;
                    (&counters[0]).read_exact(&mut [0; 8])
                })
            }
            "epoll_ctl" => {
                let (epoll, counter) = (open_by(number::EPOLL_CREATE1, [])?, sys::new_eventfd()?);
                repeating(move || {
                    watch(&epoll, EPOLL_CTL_ADD, &counter)?;
                    watch(&epoll, EPOLL_CTL_DEL, &counter)
                })
            }
            "select" => {
                let counters = counters()?;
                let end = counters.iter().map(fd).max().unwrap_or(0) + 1;
                let mut set = vec![0_u64; end.div_ceil(64)];
                repeating(move || {
                    counters.iter().map(fd).for_each(|it| set[it / 64] |= 1 << (it % 64));
                    let [set, at_once] = [address_of(&mut set[..]), address_of(&mut buffer)];
                    call(number::PSELECT6, [end, set, 0, 0, at_once])
                })
            }
            "pipe_create" => repeating(io::pipe),
            // Two `struct sembuf`s: up, and down again.
            "semop" => {
                let set = Removal(number::SEMCTL, [call(number::SEMGET, [0, 1, 0o600])?, 0, 0]);
                repeating(move || {
                    call(number::SEMOP, [set.id(), address_of(&mut [0_i16, 1, 0]), 1])?;
                    call(number::SEMOP, [set.id(), address_of(&mut [0_i16, -1, 0]), 1])
                })
            }
            "msg" => {
                let queue = Removal(number::MSGCTL, [call(number::MSGGET, [0, 0o600])?, 0, 0]);
                buffer[0] = 1;
                repeating(move || {
                    call(number::MSGSND, [queue.id(), address_of(&mut buffer), 64])?;
                    call(number::MSGRCV, [queue.id(), address_of(&mut buffer), 64])
                })
            }
            "socketpair" => repeating(UnixStream::pair),
            "unix_datagram" => {
                let (near, far) = UnixDatagram::pair()?;
                repeating(move || near.send(&message).and_then(|_| far.recv(&mut message)))
            }
            "udp" => {
                let (near, far) = (UdpSocket::bind(ANY_PORT)?, UdpSocket::bind(ANY_PORT)?);
                let address = far.local_addr()?;
                repeating(move || {
                    near.send_to(&message, address).and_then(|_| far.recv(&mut message))
                })
            }
            "tcp" => over_tcp(64)?,
            "tcp_stream" => over_tcp(16 << 10)?,
            // It ends with a reset, or sockets in TIME_WAIT would use the ports up.
            "tcp_connect" => {
                let listener = TcpListener::bind(ANY_PORT)?;
                let address = listener.local_addr()?;
                repeating(move || {
                    let (near, _far, mut no_linger) =
                        (TcpStream::connect(address)?, listener.accept()?, [1_i32, 0]);
                    call(
                        number::SETSOCKOPT,
                        [fd(&near), SOL_SOCKET, SO_LINGER, address_of(&mut no_linger), 8],
                    )?;
                    drop(near);
                    Ok(())
                })
            }
            _ => return Err(io::Error::other("no such test")),
        }
    })
}
