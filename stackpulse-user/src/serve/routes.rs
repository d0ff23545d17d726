//! From requests to responses.

use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::access::Access;
use super::body::Body;
use super::job::{Failure, Jobs, Ticket, Waiter};
use super::query::{Query, Task};
use crate::export::flame::write_history_page;
use crate::profile::{grouped, span};
use crate::sys::http::Ends;
use crate::sys::sync::lock;

/// The page asks for a chart and a graph at a time. Further jobs wait for their turn.
const MAX_JOBS: usize = 4;
/// Indexing fewer is routine.
const MIN_TOLD_SPOOLS: usize = 100;

const HEADERS: [(HeaderName, &str); 7] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (header::ALLOW, "GET, HEAD"),
    (header::WWW_AUTHENTICATE, "Bearer"),
];

pub struct Routes {
    access: Access,
    jobs: Jobs,
    page: Bytes,
    turns: Arc<Semaphore>,
    /// By the `job` of their query.
    tickets: Mutex<Vec<(String, Weak<Ticket>)>>,
}

impl Routes {
    pub fn new(access: Access, jobs: Jobs) -> io::Result<Self> {
        let mut page = Vec::new();
        write_history_page(&mut page)?;
        let (turns, tickets) = (Arc::new(Semaphore::new(MAX_JOBS)), Mutex::default());
        Ok(Self { access, jobs, page: page.into(), turns, tickets })
    }

    pub fn update_index(&self) -> Result<(), Failure> {
        let (ticket, start) = (Ticket::default(), Instant::now());
        self.jobs.run(Task::Index, "", &ticket)?;
        let total = lock(&ticket.progress).total;
        if total >= MIN_TOLD_SPOOLS {
            let time = span(start.elapsed().as_nanos() as u64);
            log::info!("Indexed {} spools in {time}", grouped(total as u64));
        }
        Ok(())
    }

    pub async fn answer(self: Arc<Self>, request: Request<Incoming>, ends: Ends) -> Response<Body> {
        let answered = self.route(Arc::new(request.into_parts().0), ends).await;
        let mut response = answered.unwrap_or_else(|Failure { status, message }| {
            respond(status, "text/plain; charset=utf-8", Body::of_bytes(message + "\n"))
        });
        let headers = HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(headers);
        response
    }

    async fn route(
        self: Arc<Self>,
        request: Arc<Parts>,
        ends: Ends,
    ) -> Result<Response<Body>, Failure> {
        let (path, text) = (request.uri.path(), request.uri.query().unwrap_or_default());
        let checked = self.access.check_site(&request, path == "/");
        checked.map_err(|problem| Failure::new(StatusCode::FORBIDDEN, problem))?;
        if !matches!(request.method, Method::GET | Method::HEAD) {
            return Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "use GET"));
        }
        let (routes, asked) = (self.clone(), request.clone());
        let is_admitted = self.access.has_token(&request)
            || spawn_blocking(move || routes.access.is_own_user(&asked, ends))
                .await
                .is_ok_and(|it| it);
        let task = match path {
            // Its script sends the token that the browser has kept, or asks for one.
            "/" => {
                let status = if is_admitted { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
                let page = Body::of_bytes(self.page.clone());
                return Ok(respond(status, "text/html; charset=utf-8", page));
            }
            _ if !is_admitted => {
                let message =
                    "this needs the token that `serve` printed at its start, or was given";
                return Err(Failure::new(StatusCode::UNAUTHORIZED, message));
            }
            "/progress" => return Ok(self.progress(text)),
            "/chart" => Task::Chart,
            "/graph" => Task::Graph,
            "/export" => Task::Export,
            _ => return Err(Failure::new(StatusCode::NOT_FOUND, "the page is at /")),
        };
        let query = Query::parse(text).map_err(|it| Failure::new(StatusCode::BAD_REQUEST, it))?;
        let body = self.run(task, text.into()).await?;
        if task != Task::Export {
            return Ok(respond(StatusCode::OK, "application/json", body));
        }
        let mut response = respond(StatusCode::OK, "application/octet-stream", body);
        let name = format!("attachment; filename=\"{}\"", query.file_name()).try_into();
        response.headers_mut().extend(name.ok().map(|it| (header::CONTENT_DISPOSITION, it)));
        Ok(response)
    }

    async fn run(self: Arc<Self>, task: Task, query: String) -> Result<Body, Failure> {
        let waiter = Waiter(Arc::default());
        if let Some(name) = job_name(&query) {
            let mut tickets = lock(&self.tickets);
            tickets.retain(|(_, ticket)| ticket.strong_count() > 0);
            tickets.push((name, Arc::downgrade(&waiter.0)));
        }
        let turn = self.turns.clone().acquire_owned().await.map_err(io::Error::other)?;
        let ticket = waiter.0.clone();
        let output = spawn_blocking(move || {
            let _turn = turn;
            self.jobs.run(task, &query, &ticket)
        });
        Ok(Body::of_file(output.await.map_err(io::Error::from)??)?)
    }

    /// `null` for a job that has ended.
    fn progress(&self, query: &str) -> Response<Body> {
        let (name, tickets) = (job_name(query), lock(&self.tickets));
        let ticket = tickets.iter().rfind(|it| Some(&it.0) == name.as_ref());
        let progress = ticket.and_then(|it| it.1.upgrade()).map(|it| *lock(&it.progress));
        let json = serde_json::to_string(&progress).unwrap_or_default();
        respond(StatusCode::OK, "application/json", Body::of_bytes(json))
    }
}

fn job_name(query: &str) -> Option<String> {
    form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "job").map(|it| it.1.into())
}

fn respond(status: StatusCode, kind: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}
