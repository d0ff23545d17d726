//! Who has the other end of a TCP connection within this host.
//!
//! <https://docs.kernel.org/networking/proc_net_tcp.html>

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use super::procfs;

const ESTABLISHED: &str = "01";

/// Whether our user has opened the socket that leads from `local` to `remote`.
pub fn is_ours(local: SocketAddr, remote: SocketAddr) -> bool {
    let uid = rustix::process::geteuid().as_raw();
    // All users that our namespace does not map show as this one.
    let is_anybody = i64::from(uid) == procfs::sysctl("kernel/overflowuid").unwrap_or(65_534);
    let ends = [local, remote].map(|it| (it.ip().to_canonical(), it.port()));
    let tables = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].into_iter();
    let mut lines = (tables.filter_map(|path| File::open(path).ok()))
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    !is_anybody && lines.find_map(|line| owner(&line, ends)) == Some(uid)
}

fn owner(line: &str, ends: [(IpAddr, u16); 2]) -> Option<u32> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let [_, local, remote, state, _, _, _, uid, _, inode, ..] = fields[..] else { return None };
    // A socket that its process has closed has no inode, and can pass for root's.
    let is_open = state == ESTABLISHED && inode != "0";
    (is_open && [address(local)?, address(remote)?] == ends).then(|| uid.parse().ok())?
}

/// The address is printed as words of 32 bits, in this machine's order.
fn address(text: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = text.split_once(':')?;
    let word = |at| u32::from_str_radix(words.get(at..at + 8)?, 16).ok().map(u32::to_ne_bytes);
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(four) => IpAddr::from(four),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_closed_socket_is_nobodys() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let client = TcpStream::connect(server).unwrap();
        let (_accepted, peer) = listener.accept().unwrap();
        let ends = [peer, server].map(|it| (it.ip(), it.port()));
        let owner = || {
            let table = procfs::text("/proc/self/net/tcp").unwrap();
            table.lines().find_map(|line| owner(line, ends))
        };
        assert_eq!(owner(), Some(rustix::process::geteuid().as_raw()));
        client.shutdown(std::net::Shutdown::Both).unwrap();
        assert_eq!(owner(), None);
    }
}
