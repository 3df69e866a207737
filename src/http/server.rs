//! A small HTTP/1 server: one request for each connection.
//!
//! Connections, and the time that each may take, are bounded. It does not know which pages there are.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_lite::future::or;

use super::{Request, Response};
use crate::runtime::net::{Acceptor, Socket};
use crate::runtime::sync::Latch;
use crate::runtime::{self, time};
use crate::security::Principal;
use crate::security::tls::Tls;
use crate::types::KIB;

/// One more closes another, so that idle connections cannot keep a health check out.
const CONNECTIONS_MAX: usize = 64;
/// From the accept: to the end of the headers, and to the last byte of the response.
const HEAD_TIME_MAX: Duration = Duration::from_secs(10);
const EXCHANGE_TIME_MAX: Duration = Duration::from_secs(60);
/// Closing over unread bytes resets a connection, and its client may then lose the response.
const LINGER_TIME: Duration = Duration::from_secs(1);
const ACCEPT_RETRY: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Visit {
    closed: Latch,
    is_at_work: Cell<bool>,
}

/// Serves for ever on the current executor.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Arc<Tls>>,
    answer: impl AsyncFn(&Request<'_>) -> Response + 'static,
) {
    let acceptor = Acceptor::new(listener).unwrap_or_else(|error| runtime::halt(error));
    let answer = Rc::new(answer);
    let mut open: VecDeque<Rc<Visit>> = VecDeque::new();
    loop {
        match acceptor.accept().await {
            Ok((stream, peer)) => {
                open.retain(|visit| !visit.closed.is_set());
                if open.len() == CONNECTIONS_MAX {
                    let spare = open.iter().position(|visit| !visit.is_at_work.get());
                    open.remove(spare.unwrap_or(0))
                        .inspect(|it| it.closed.set());
                }
                let (visit, tls, answer) = (Rc::new(Visit::default()), tls.clone(), answer.clone());
                open.push_back(visit.clone());
                runtime::spawn(async move {
                    let cut_short = async {
                        or(visit.closed.wait(), time::sleep(EXCHANGE_TIME_MAX)).await;
                        Err(ErrorKind::TimedOut.into())
                    };
                    let exchange = exchange(stream, peer, tls.as_deref(), &visit, &*answer);
                    if let Err(error) = or(exchange, cut_short).await {
                        tracing::debug!("closed the HTTP connection from {peer}: {error}");
                    }
                    visit.closed.set();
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

async fn exchange(
    stream: TcpStream,
    peer: SocketAddr,
    tls: Option<&Tls>,
    visit: &Visit,
    answer: &impl AsyncFn(&Request<'_>) -> Response,
) -> io::Result<()> {
    let socket = Socket::new(stream)?;
    let read = async {
        let certified = match tls {
            Some(tls) => Some(tls.accept(&socket).await?),
            None => None,
        };
        io::Result::Ok((
            certified,
            Request::read(&socket, peer, &visit.is_at_work).await?,
        ))
    };
    let (certified, request) =
        (time::timeout(HEAD_TIME_MAX, read).await).ok_or(ErrorKind::TimedOut)??;
    let may_have_more = !request.as_ref().is_ok_and(Request::only_reads);
    match request {
        Ok(mut request) => {
            request.certified = certified.filter(|it| *it != Principal::anonymous());
            (answer(&request).await)
                .send(&socket, request.method != "HEAD")
                .await?;
        }
        Err(status) => {
            Response::text(status, status.line())
                .send(&socket, true)
                .await?
        }
    }
    if may_have_more {
        visit.is_at_work.set(false);
        socket.end_writing()?;
        time::timeout(LINGER_TIME, discard_input(&socket)).await;
    }
    Ok(())
}

async fn discard_input(socket: &Socket) {
    let mut scrap = BytesMut::with_capacity(64 * KIB);
    while socket.readable().await.is_ok() && socket.try_read(&mut scrap, 64 * KIB).is_ok() {
        scrap.clear();
        runtime::yield_if_needed().await;
    }
}
