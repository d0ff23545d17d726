//! Serves `/metrics` and `/healthz`.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};

use super::{Shared, prometheus};
use crate::sys::http::Server;
use crate::sys::unshared;

pub(super) fn start(address: SocketAddr, shared: Arc<Shared>) -> io::Result<()> {
    let listener = TcpListener::bind(address)?;
    log::info!("Metrics are at http://{}/metrics", listener.local_addr()?);
    let (report, result) = sync_channel(1);
    let serve = move |socket: OwnedFd| match Server::new(socket.into()) {
        Ok(server) => {
            let _ = report.send(Ok(()));
            server.run(move |request| answer(request, &shared));
        }
        Err(error) => drop(report.send(Err((error, shared)))),
    };
    // The next agent needs the port, even if one of our workers is left behind.
    // SAFETY: the server uses only descriptors that it opens on this thread. It never ends, and
    // hands `shared` back if it cannot start, so the folder is not closed there.
    unsafe { unshared::spawn("server", listener.into(), serve) }?;
    result.recv().map_err(io::Error::other)?.map_err(|(error, _)| error)
}

fn answer<T>(request: &Request<T>, shared: &Arc<Shared>) -> Response<String> {
    let (status, body) = match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            (StatusCode::METHOD_NOT_ALLOWED, String::new())
        }
        "/metrics" => match prometheus::render(shared) {
            Ok(text) => (StatusCode::OK, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        },
        "/healthz" => match shared.metrics.problem() {
            None => (StatusCode::OK, "ok\n".into()),
            Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")),
        },
        _ => (StatusCode::NOT_FOUND, "There are /metrics and /healthz.\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = [(CONTENT_TYPE, "text/plain; version=0.0.4"), (ALLOW, "GET, HEAD")];
    response.headers_mut().extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
    response
}
