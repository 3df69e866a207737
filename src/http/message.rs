//! A request as it was read, and a response as it is written.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io;
use std::net::SocketAddr;

use bytes::{Bytes, BytesMut};
use serde_json::json;

use crate::runtime::net::Socket;
use crate::security::Principal;
use crate::types::{KIB, MIB};

const HEAD_BYTES_MAX: usize = 16 * KIB;
const HEADERS_MAX: usize = 64;
const BODY_BYTES_MAX: usize = 2 * MIB;

/// The console runs only its own scripts, and no other site may frame or embed a response.
const PRECAUTIONS: &str = "\
    Content-Security-Policy: default-src 'self'; base-uri 'none'; frame-ancestors 'none'\r\n\
    X-Content-Type-Options: nosniff\r\nCross-Origin-Resource-Policy: same-origin\r\n\
    Referrer-Policy: same-origin\r\nCache-Control: no-store\r\nConnection: close\r\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    Created,
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    LengthRequired,
    TooLarge,
    UnsupportedType,
    TooMany,
    HeadTooLarge,
    Unavailable,
}

pub struct Request<'a> {
    pub method: String,
    /// Both as they were sent, with their escapes.
    pub path: String,
    pub query: String,
    pub peer: SocketAddr,
    /// Whom a certificate has proved.
    pub certified: Option<Principal>,
    /// Keeps its connection from being closed to make room.
    pub(super) is_at_work: &'a Cell<bool>,
    headers: Vec<(String, String)>,
    socket: &'a Socket,
    /// What has arrived of the body.
    received: RefCell<BytesMut>,
}

pub struct Response {
    status: Status,
    content_type: &'static str,
    /// Whole lines, none of which a client has chosen.
    headers: String,
    body: Cow<'static, [u8]>,
}

impl Status {
    pub fn line(self) -> &'static str {
        match self {
            Self::Ok => "200 OK",
            Self::Created => "201 Created",
            Self::BadRequest => "400 Bad Request",
            Self::Unauthorized => "401 Unauthorized",
            Self::Forbidden => "403 Forbidden",
            Self::NotFound => "404 Not Found",
            Self::MethodNotAllowed => "405 Method Not Allowed",
            Self::Conflict => "409 Conflict",
            Self::LengthRequired => "411 Length Required",
            Self::TooLarge => "413 Content Too Large",
            Self::UnsupportedType => "415 Unsupported Media Type",
            Self::TooMany => "429 Too Many Requests",
            Self::HeadTooLarge => "431 Request Header Fields Too Large",
            Self::Unavailable => "503 Service Unavailable",
        }
    }
}

impl<'a> Request<'a> {
    /// Reads up to the end of the headers.
    pub(super) async fn read(
        socket: &'a Socket,
        peer: SocketAddr,
        is_at_work: &'a Cell<bool>,
    ) -> io::Result<Result<Self, Status>> {
        let mut received = BytesMut::with_capacity(HEAD_BYTES_MAX);
        while received.len() < HEAD_BYTES_MAX {
            socket.readable().await?;
            let room_bytes = HEAD_BYTES_MAX - received.len();
            socket.try_read(&mut received, room_bytes)?;
            let mut headers = [httparse::EMPTY_HEADER; HEADERS_MAX];
            let mut head = httparse::Request::new(&mut headers);
            let head_bytes = match head.parse(&received) {
                Ok(httparse::Status::Complete(bytes)) => bytes,
                Ok(httparse::Status::Partial) => continue,
                Err(httparse::Error::TooManyHeaders) => break,
                Err(_) => return Ok(Err(Status::BadRequest)),
            };
            let target = head.path.unwrap_or_default();
            let (path, query) = target.split_once('?').unwrap_or((target, ""));
            let headers = (head.headers.iter())
                .map(|it| (it.name.into(), String::from_utf8_lossy(it.value).into()));
            return Ok(Ok(Self {
                method: head.method.unwrap_or_default().into(),
                path: path.into(),
                query: query.into(),
                peer,
                certified: None,
                is_at_work,
                headers: headers.collect(),
                socket,
                received: RefCell::new(received[head_bytes..].into()),
            }));
        }
        Ok(Err(Status::HeadTooLarge))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        let (_, value) = headers.find(|(own, _)| own.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    pub fn only_reads(&self) -> bool {
        matches!(&*self.method, "GET" | "HEAD")
    }

    /// Can be had once.
    pub(super) async fn body(&self) -> Result<Bytes, Response> {
        if self.header("Transfer-Encoding").is_some() {
            return Err(Response::error(
                Status::LengthRequired,
                "give a Content-Length",
            ));
        }
        let length = self
            .header("Content-Length")
            .map_or(Ok(0), str::parse::<usize>);
        let length = length.or(Err(Response::error(
            Status::BadRequest,
            "Content-Length is no number",
        )))?;
        if length > BODY_BYTES_MAX {
            let cause = format!("a body may have {BODY_BYTES_MAX} bytes, and this has {length}");
            return Err(Response::error(Status::TooLarge, cause));
        }
        (self.read_body(length).await).map_err(|error| {
            Response::error(Status::BadRequest, format!("the body ends early: {error}"))
        })
    }

    async fn read_body(&self, length: usize) -> io::Result<Bytes> {
        let mut body = self.received.take();
        if self.header("Expect").is_some() && body.len() < length {
            self.socket
                .write_all(b"HTTP/1.1 100 Continue\r\n\r\n")
                .await?;
        }
        while let missing_bytes @ 1.. = length.saturating_sub(body.len()) {
            self.socket.readable().await?;
            body.reserve(missing_bytes);
            self.socket.try_read(&mut body, missing_bytes)?;
        }
        Ok(body.split_to(length).freeze())
    }
}

impl Response {
    pub fn new(content_type: &'static str, body: impl Into<Cow<'static, [u8]>>) -> Self {
        Self {
            status: Status::Ok,
            content_type,
            headers: String::new(),
            body: body.into(),
        }
    }

    /// One line of plain text.
    pub fn text(status: Status, line: impl Display) -> Self {
        Self::new(
            "text/plain; charset=utf-8",
            format!("{line}\n").into_bytes(),
        )
        .with_status(status)
    }

    pub(super) fn json(value: impl Display) -> Self {
        Self::new("application/json", format!("{value}\n").into_bytes())
    }

    pub fn error(status: Status, cause: impl Display) -> Self {
        Self::json(json!({"error": cause.to_string()})).with_status(status)
    }

    pub fn only_for(methods: &str) -> Self {
        let cause = format!("the methods of this path are {methods}");
        Self::error(Status::MethodNotAllowed, cause).with_header("Allow", methods)
    }

    pub(super) fn with_status(self, status: Status) -> Self {
        Self { status, ..self }
    }

    pub(super) fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub(super) async fn send(&self, socket: &Socket, with_body: bool) -> io::Result<()> {
        let head = format!(
            "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}{PRECAUTIONS}\r\n",
            self.status.line(),
            self.content_type,
            self.body.len(),
            self.headers,
        );
        socket.write_all(head.as_bytes()).await?;
        socket
            .write_all(if with_body { &self.body } else { &[] })
            .await
    }
}
