//! A client of the HTTP listener that sends exactly the headers it is given.

use std::io::{Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Broker;

pub const WITH_HTTP: &str = "http.listener=127.0.0.1:0";

#[derive(Clone)]
pub struct Http {
    pub address: String,
    headers: Vec<String>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Broker {
    pub fn http(&self) -> Http {
        let log = self.log();
        let (_, url) = log.split_once("metrics are at ").unwrap();
        let address = url
            .lines()
            .next()
            .unwrap()
            .split_once("://")
            .unwrap()
            .1
            .to_owned();
        let headers = vec![
            format!("Host: {address}"),
            "Content-Type: application/json".into(),
        ];
        Http { address, headers }
    }
}

impl Http {
    /// In place of any header of that name.
    pub fn with(&self, header: &str) -> Self {
        let (mut copy, name) = (self.clone(), header.split_inclusive(':').next().unwrap());
        copy.headers.retain(|it| !it.starts_with(name));
        copy.headers.push(header.into());
        copy
    }

    pub fn as_user(&self, name: &str, password: &str) -> Self {
        let pair = BASE64_STANDARD.encode(format!("{name}:{password}"));
        self.with(&format!("Authorization: Basic {pair}"))
    }

    /// `line` is a method and a path, which is under `/api/v1` unless it starts with a slash.
    pub fn send(&self, line: &str, body: impl ToString) -> Answer {
        self.send_on(TcpStream::connect(&self.address).unwrap(), line, body)
    }

    pub fn send_on(
        &self,
        mut stream: impl Read + Write,
        line: &str,
        body: impl ToString,
    ) -> Answer {
        let ((method, path), body) = (line.split_once(' ').unwrap(), body.to_string());
        let base = if path.starts_with('/') {
            ""
        } else {
            "/api/v1/"
        };
        let (headers, length) = (self.headers.join("\r\n"), body.len());
        let request = format!(
            "{method} {base}{path} HTTP/1.1\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        Answer {
            status: head[9..12].parse().unwrap(),
            head: head.into(),
            body: body.into(),
        }
    }

    /// Sends `request` as it is, without this client's headers, and gives the whole response.
    pub fn exchange(&self, request: &str) -> String {
        let (mut stream, mut response) =
            (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    pub fn status(&self, line: &str) -> u16 {
        self.send(line, "").status
    }

    /// Expects success.
    #[track_caller]
    pub fn call(&self, line: &str, body: impl ToString) -> Value {
        let answer = self.send(line, body);
        assert!(answer.status < 300, "{line}: {answer:?}");
        serde_json::from_str(&answer.body).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call(&format!("GET {path}"), "")
    }
}

/// One field of each object in a list.
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it[field].clone())
        .collect()
}
