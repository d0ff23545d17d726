//! A running `serve`, on a free port of loopback.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{Running, wait_until};

/// Requests to it carry no token unless they say so.
pub struct Server {
    /// The process.
    pub running: Running,
    /// Where it listens.
    pub address: String,
    /// The one that it has printed, if any.
    pub token: String,
    log: NamedTempFile,
}

impl Server {
    /// Starts `command`, which ends in the arguments of `serve`, and returns once it listens.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().expect("a log");
        command.args(["--listen", "0"]).stderr(log.reopen().expect("a log"));
        let (running, address, token) = (Running::start(command), String::new(), String::new());
        let mut server = Self { running, address, token, log };
        wait_until("it listens", || {
            assert!(server.running.is_alive(), "it has exited:\n{}", server.log());
            let log = server.log();
            let url = log.split_once("http://").and_then(|(_, it)| it.split_once('\n'));
            let (address, query) = url.and_then(|it| it.0.split_once('/')).unwrap_or_default();
            (server.address, server.token) = (address.into(), query.replace("?token=", ""));
            url.is_some()
        });
        server
    }

    /// Its messages so far.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).expect("a log")
    }

    /// Sends a request. `headers` may replace the `Host`.
    #[track_caller]
    pub fn send(&self, path: &str, headers: &[&str]) -> TcpStream {
        let mut head = format!("GET {path} HTTP/1.1\r\n");
        if !headers.iter().any(|it| it.starts_with("Host:")) {
            let _ = write!(head, "Host: {}\r\n", self.address);
        }
        headers.iter().for_each(|header| _ = write!(head, "{header}\r\n"));
        let mut connection = TcpStream::connect(&self.address).expect("a connection");
        connection.write_all(format!("{head}\r\n").as_bytes()).expect("a connection");
        connection
    }

    /// The status and the body of an answer.
    #[track_caller]
    pub fn request(&self, path: &str, headers: &[&str]) -> (u16, Vec<u8>) {
        let mut answer = Vec::new();
        self.send(path, headers).read_to_end(&mut answer).expect("an answer");
        let end = answer.windows(4).position(|it| it == b"\r\n\r\n").expect("a head");
        let status = io::read_to_string(&answer[9..12]).ok().and_then(|it| it.parse().ok());
        (status.expect("a status"), answer.split_off(end + 4))
    }

    /// The body of an answer with this status. The request has the token.
    #[track_caller]
    pub fn text(&self, path: &str, status: u16) -> String {
        let (found, body) = self.request(path, &[&format!("Authorization: Bearer {}", self.token)]);
        let body = String::from_utf8_lossy(&body).into_owned();
        assert_eq!(found, status, "{path}: {body}");
        body
    }

    /// The same, of a success in JSON.
    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path, 200)).expect("JSON")
    }

    /// The page's graph for a query as folded stacks without threads, in units of `period`.
    #[track_caller]
    pub fn graph(&self, query: &str, period: u64) -> BTreeMap<String, u64> {
        let data = self.json(&format!("/graph?{query}"))["data"].take();
        let number = |value: &Value| value.as_u64().expect("a number") as usize;
        let list = |value: &Value| value.as_array().expect("a list").iter().map(number).collect();
        let [depths, sites, functions, nodes]: [Vec<usize>; 4] =
            ["nodeDepths", "nodeSites", "siteFunctions", "entryNodes"].map(|key| list(&data[key]));
        let mut path = Vec::new();
        let stacks = depths.iter().zip(sites).map(|(&depth, site)| {
            let [name, paint] = ["names", "paints"].map(|key| &data[key][functions[site]]);
            let suffix = if paint == "kernel" { "_[k]" } else { "" };
            path.truncate(depth);
            path.push(format!("{}{suffix}", name.as_str().expect("a name").replace(';', ":")));
            path.join(";")
        });
        let (stacks, mut weights) = (stacks.collect::<Vec<_>>(), BTreeMap::<_, u64>::new());
        for slice in data["slices"].as_array().expect("slices").iter().map(list) {
            for &[entry, weight] in <[usize]>::as_chunks(&slice).0 {
                let weight = (weight * number(&data["weightStep"])) as u64;
                *weights.entry(stacks[nodes[entry]].clone()).or_default() += weight;
            }
        }
        weights.into_iter().map(|(stack, it)| (stack, (it + period / 2) / period)).collect()
    }

    /// Folded stacks in the form of [`Self::graph`].
    #[track_caller]
    pub fn without_threads(folded: &str) -> BTreeMap<String, u64> {
        let mut counts = BTreeMap::new();
        for (stack, count) in folded.lines().filter_map(|it| it.split_once(';')?.1.rsplit_once(' '))
        {
            *counts.entry(stack.into()).or_default() += count.parse::<u64>().expect("a count");
        }
        counts
    }

    /// The ids of the processes that work for it now.
    pub fn jobs(&self) -> Vec<u32> {
        let parent = format!("PPid:\t{}\n", self.running.pid());
        let names = fs::read_dir("/proc").expect("/proc").flatten().map(|it| it.file_name());
        let ids = names.filter_map(|name| name.to_str()?.parse::<u32>().ok());
        let status = |id: &u32| fs::read_to_string(format!("/proc/{id}/status"));
        ids.filter(|id| status(id).is_ok_and(|it| it.contains(&parent))).collect()
    }
}
