//! Who gets onto the quorum's listener. Whoever does can read and change all metadata.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use crate::client::Stream;
use crate::runtime::net::Socket;
use crate::security::tls::Tls;

pub struct Gate {
    pub tls: Option<Arc<Tls>>,
}

impl Gate {
    /// The caller limits the time. A refusal is `InvalidData`.
    pub async fn admit(&self, stream: TcpStream, silence_max: Duration) -> io::Result<Stream> {
        let socket = Socket::new(stream)?;
        if let Some(tls) = &self.tls {
            tls.accept(&socket).await?;
        }
        Ok(Stream::new(socket, silence_max))
    }
}
