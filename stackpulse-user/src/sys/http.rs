//! An HTTP server on the calling thread. Idle connections keep nobody out.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hyper::body::{Body, Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

/// Beyond these, each new one closes another.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD: usize = 16 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);

/// Those of a connection.
#[derive(Clone, Copy)]
pub struct Ends {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

/// What a response can carry.
pub trait Content: Body<Data = Bytes, Error: Error + Send + Sync> + Send + 'static {}

impl<B: Body<Data = Bytes, Error: Error + Send + Sync> + Send + 'static> Content for B {}

struct Connection {
    task: JoinHandle<hyper::Result<()>>,
    has_asked: Arc<AtomicBool>,
}

pub struct Server {
    listener: TcpListener,
    runtime: Runtime,
}

impl Server {
    pub fn new(listener: std::net::TcpListener) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        Ok(Self { listener, runtime })
    }

    /// Answers one request on each connection, for good. `answer` must not block.
    pub fn run<F>(self, answer: F)
    where
        F: Fn(&Request<Incoming>) -> Response<String> + Clone + Send + 'static,
    {
        self.serve(true, move |request, _| std::future::ready(answer(&request)));
    }

    /// The same for answers that take a while. One is dropped when its client ends the connection.
    pub fn run_async<B: Content, A: Future<Output = Response<B>> + Send + 'static>(
        self,
        answer: impl Fn(Request<Incoming>, Ends) -> A + Clone + Send + 'static,
    ) {
        self.serve(false, answer);
    }

    fn serve<B: Content, A: Future<Output = Response<B>> + Send + 'static>(
        self,
        allows_half_close: bool,
        answer: impl Fn(Request<Incoming>, Ends) -> A + Clone + Send + 'static,
    ) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD);
        http.keep_alive(false).half_close(allows_half_close);
        let mut open = VecDeque::<Connection>::new();
        self.runtime.block_on(async {
            loop {
                let Ok((socket, peer)) = self.listener.accept().await else {
                    // Out of descriptors, probably: trying again at once would spin.
                    close_one(&mut open);
                    tokio::time::sleep(Duration::from_millis(10)).await;
                    continue;
                };
                let Ok(local) = socket.local_addr() else { continue };
                open.retain(|connection| !connection.task.is_finished());
                if open.len() == MAX_CONNECTIONS {
                    close_one(&mut open);
                }
                let (has_asked, answer) = (Arc::new(AtomicBool::new(false)), answer.clone());
                let flag = has_asked.clone();
                let service = service_fn(move |request| {
                    flag.store(true, Relaxed);
                    let response = answer(request, Ends { local, peer });
                    async { Ok::<_, Infallible>(response.await) }
                });
                let task = tokio::spawn(http.serve_connection(TokioIo::new(socket), service));
                open.push_back(Connection { task, has_asked });
                // A request that is there already is answered before others can push it out.
                tokio::task::yield_now().await;
            }
        });
    }
}

/// The oldest of those that have sent no request, or else the oldest.
fn close_one(open: &mut VecDeque<Connection>) {
    let idle = open.iter().position(|it| !it.has_asked.load(Relaxed));
    open.remove(idle.unwrap_or(0)).inspect(|it| it.task.abort());
}
