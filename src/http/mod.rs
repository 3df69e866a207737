//! A small HTTP/1 server for pages that are only read: one request for each connection.
//!
//! Connections, the size of a request and the time that it may take are all bounded. This module
//! does not know which pages there are.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;
use std::time::Duration;

use bytes::BytesMut;
use futures_lite::future::or;

use crate::runtime::net::{Acceptor, Socket};
use crate::runtime::sync::Latch;
use crate::runtime::{self, time};
use crate::types::KIB;

/// One more closes the oldest, so that idle connections cannot keep a health check out.
const CONNECTIONS_MAX: usize = 64;
const HEAD_BYTES_MAX: usize = 8 * KIB;
const HEADERS_MAX: usize = 64;
/// From the accept to the last byte of the response.
const EXCHANGE_TIME_MAX: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Ok,
    BadRequest,
    NotFound,
    MethodNotAllowed,
    HeadTooLarge,
    Unavailable,
}

pub struct Response {
    pub status: Status,
    pub content_type: &'static str,
    pub body: String,
}

struct Request {
    /// Without the query.
    path: String,
    wants_body: bool,
}

impl Status {
    fn line(self) -> &'static str {
        match self {
            Self::Ok => "200 OK",
            Self::BadRequest => "400 Bad Request",
            Self::NotFound => "404 Not Found",
            Self::MethodNotAllowed => "405 Method Not Allowed",
            Self::HeadTooLarge => "431 Request Header Fields Too Large",
            Self::Unavailable => "503 Service Unavailable",
        }
    }
}

impl Response {
    /// One line of plain text.
    pub fn text(status: Status, line: impl std::fmt::Display) -> Self {
        Self {
            status,
            content_type: "text/plain; charset=utf-8",
            body: format!("{line}\n"),
        }
    }

    fn encode(&self, with_body: bool) -> String {
        format!(
            "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\n\
             Cache-Control: no-store\r\nConnection: close\r\n\r\n{}",
            self.status.line(),
            self.content_type,
            self.body.len(),
            if with_body { &self.body } else { "" }
        )
    }
}

/// Serves for ever on the current executor. `page` gives the response for a path.
pub async fn serve(listener: TcpListener, page: impl AsyncFn(&str) -> Response + 'static) {
    let acceptor = Acceptor::new(listener).unwrap_or_else(|error| runtime::halt(error));
    let page = Rc::new(page);
    let mut open: VecDeque<Rc<Latch>> = VecDeque::new();
    loop {
        match acceptor.accept().await {
            Ok((stream, peer)) => {
                open.retain(|closed| !closed.is_set());
                if open.len() == CONNECTIONS_MAX {
                    open.pop_front().inspect(|oldest| oldest.set());
                }
                let (closed, page) = (Rc::new(Latch::default()), page.clone());
                open.push_back(closed.clone());
                runtime::spawn(async move {
                    let cut_short = async {
                        or(closed.wait(), time::sleep(EXCHANGE_TIME_MAX)).await;
                        Err(ErrorKind::TimedOut.into())
                    };
                    if let Err(error) = or(exchange(stream, &*page), cut_short).await {
                        tracing::debug!("closed the HTTP connection from {peer}: {error}");
                    }
                    closed.set();
                });
            }
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection on http.listener: {error}");
                time::sleep(ACCEPT_RETRY).await;
            }
        }
        runtime::yield_if_needed().await;
    }
}

async fn exchange(stream: TcpStream, page: &impl AsyncFn(&str) -> Response) -> io::Result<()> {
    let socket = Socket::new(stream)?;
    let response = match read_request(&socket).await? {
        Ok(request) => page(&request.path).await.encode(request.wants_body),
        Err(status) => Response::text(status, status.line()).encode(true),
    };
    let mut rest = response.as_bytes();
    while !rest.is_empty() {
        rest = &rest[socket.write(&[IoSlice::new(rest)]).await?..];
    }
    Ok(())
}

async fn read_request(socket: &Socket) -> io::Result<Result<Request, Status>> {
    let mut head = BytesMut::with_capacity(HEAD_BYTES_MAX);
    while head.len() < HEAD_BYTES_MAX {
        socket.readable().await?;
        let room_bytes = HEAD_BYTES_MAX - head.len();
        socket.try_read(&mut head, room_bytes)?;
        if let Some(outcome) = parse(&head).transpose() {
            return Ok(outcome);
        }
    }
    Ok(Err(Status::HeadTooLarge))
}

/// `None` if more must arrive.
fn parse(head: &[u8]) -> Result<Option<Request>, Status> {
    let mut headers = [httparse::EMPTY_HEADER; HEADERS_MAX];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(head) {
        Ok(httparse::Status::Complete(_)) => {}
        Ok(httparse::Status::Partial) => return Ok(None),
        Err(httparse::Error::TooManyHeaders) => return Err(Status::HeadTooLarge),
        Err(_) => return Err(Status::BadRequest),
    }
    let (Some(method @ ("GET" | "HEAD")), Some(target)) = (request.method, request.path) else {
        return Err(Status::MethodNotAllowed);
    };
    let path = target.split_once('?').map_or(target, |(path, _)| path);
    Ok(Some(Request {
        path: path.to_owned(),
        wants_body: method == "GET",
    }))
}
