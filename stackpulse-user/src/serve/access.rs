//! Who may ask, and through which names.

use std::io;
use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, AsHeaderName, HOST, ORIGIN};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use subtle::ConstantTimeEq;

use crate::sys::http::Ends;
use crate::sys::tcp_owner;

const MIN_TOKEN: usize = 16;
/// A proxy that runs as our user would lend that to all who can reach it.
const PROXY_HEADERS: [&str; 4] = ["forwarded", "x-forwarded-for", "x-real-ip", "via"];

pub struct Token(String);

impl Token {
    pub fn random() -> io::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(format!("{:032x}", u128::from_ne_bytes(bytes))))
    }

    /// The contents of a file, as an editor may have saved it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let token = text.trim_start_matches('\u{feff}').trim();
        if token.len() < MIN_TOKEN || !token.bytes().all(|it| it.is_ascii_graphic()) {
            return Err(format!(
                "a token has {MIN_TOKEN} or more ASCII characters and no spaces; `openssl rand -hex 16` makes one"
            ));
        }
        Ok(Self(token.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

pub struct Access {
    pub token: Token,
    /// Whether it listens on loopback alone.
    pub is_local: bool,
    /// Those in a `Host` header, besides `localhost` and addresses.
    pub names: Vec<String>,
}

fn header(request: &Parts, name: impl AsHeaderName) -> Option<&str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Access {
    /// Refuses what another site has made a browser send, also under a name of its own that it
    /// has pointed at us. `is_page` is for the page itself, which holds no data, and may be linked to.
    pub fn check_site(&self, request: &Parts, is_page: bool) -> Result<(), &'static str> {
        let host = header(request, HOST).unwrap_or_default();
        if !host.parse().is_ok_and(|host| self.is_own(&host)) {
            return Err("this server is not known by that name; start it with --allow-host NAME");
        }
        let is_own = |origin: &str| {
            origin.split_once("://").is_some_and(|(_, own)| own.eq_ignore_ascii_case(host))
        };
        // https://www.w3.org/TR/fetch-metadata/#sec-fetch-site-header
        let site = header(request, "sec-fetch-site").filter(|_| !is_page);
        let is_foreign = header(request, ORIGIN).is_some_and(|origin| !is_own(origin))
            || site.is_some_and(|site| !["same-origin", "none"].contains(&site));
        if is_foreign { Err("the request comes from another site") } else { Ok(()) }
    }

    /// Any port will do, since a tunnel has its own.
    fn is_own(&self, host: &Authority) -> bool {
        let name = host.host().trim_end_matches('.');
        let address = name.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
        let mut names = self.names.iter().map(String::as_str).chain(["localhost"]);
        names.any(|it| it.eq_ignore_ascii_case(name))
            || address.is_ok_and(|it| it.to_canonical().is_loopback() || !self.is_local)
    }

    pub fn has_token(&self, request: &Parts) -> bool {
        let bearer = header(request, AUTHORIZATION).and_then(|it| it.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let in_query = query.filter(|(key, _)| key == "token").map(|(_, token)| token).take(1);
        let mut offered = bearer.map(|(_, token)| token.trim().into()).into_iter().chain(in_query);
        offered.any(|it| it.as_bytes().ct_eq(self.token.0.as_bytes()).into())
    }

    /// Our own user could as well read the spools, so on loopback it needs no token. That is not
    /// so with further names, which are those of a proxy. It can take some milliseconds.
    pub fn is_own_user(&self, request: &Parts, Ends { local, peer }: Ends) -> bool {
        self.is_local
            && self.names.is_empty()
            && PROXY_HEADERS.iter().all(|&name| !request.headers.contains_key(name))
            && tcp_owner::is_ours(peer, local)
    }
}

#[cfg(test)]
mod tests {
    use hyper::Request;

    use super::*;

    #[test]
    fn beyond_loopback_any_address_is_a_host_and_everybody_needs_the_token() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let client = std::net::TcpStream::connect(local).unwrap();
        let ends = Ends { local, peer: client.local_addr().unwrap() };
        let request = |host| Request::builder().header(HOST, host).body(()).unwrap().into_parts().0;
        for is_local in [true, false] {
            let access = Access { token: Token::random().unwrap(), is_local, names: Vec::new() };
            let is_known = |host| access.check_site(&request(host), false).is_ok();
            assert!(is_known("[::1]:80") && is_known("LOCALHOST.") && !is_known("other.example"));
            assert_eq!([is_known("192.0.2.1:7071"), is_known("[2001:db8::1]")], [!is_local; 2]);
            let is_ours = is_local && tcp_owner::is_ours(ends.peer, local);
            assert_eq!(access.is_own_user(&request("localhost"), ends), is_ours);
        }
    }
}
